/*
 * client.c: opens and closes the S3 client, and is the entry point for its requests and its status.
 */
#include "client.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/host_limits.h"
#include "base/nosleep.h"
#include "keep_tags_acls.h"
#include "s3/endpoints/refresh.h"
#include "s3/probe/precondition_probe.h"
#include "s3/request/retry.h"

#define OPEN_TIMEOUT (8 * SEC)
#define HEALTH_CHECK_GRACE SEC /* at shutdown, for a health check to delete its scratch object */
#define COPY_MAX (5 * GIB)

/* Up to one for each core, or this many if that is more, start as they are needed. */
#define VERIFIERS_MIN 16u

static int check_ca_bundle(const struct s3_config *config, struct err *err)
{
	const char *fault = NULL;
	struct stat st;

	if (!config->ca_bundle)
		return 0;
	if (stat(config->ca_bundle, &st))
		fault = strerror(errno);
	else if (!S_ISREG(st.st_mode))
		fault = "it is not a file";
	return fault ? err_set(err, -EINVAL, "cannot read the certificates in %s: %s; check %s",
			       config->ca_bundle, fault, config->ca_bundle_from ?: "its name")
		     : 0;
}

static int start_threads(struct s3 *s3, struct err *err)
{
	unsigned cores = host_cores();
	int ret = http_engine_create(s3->config.ca_bundle, s3->config.mem, &s3->http);

	if (!ret)
		ret = workq_create("verify", MAX(cores, VERIFIERS_MIN), &s3->verifiers);
	if (!ret)
		ret = workq_create("probe-tidy", 1, &s3->probe_cleanup);
	if (ret)
		return err_set(err, ret, "cannot start the HTTP client: %s", strerror(-ret));
	return 0;
}

/*
 * Explain why the first listing failed. A message that ends in parentheses already contains advice.
 * Any other failure, except a denial, may mean that the endpoint is not an S3 store at all.
 */
static void explain_listing(const struct s3 *s3, const struct store_reply *reply, struct err *err)
{
	const char *bracket = strrchr(reply->err.msg, ')');

	if (reply->result == -EACCES || (bracket && !bracket[1]))
		*err = reply->err;
	else
		err_format(err, "%s (check %s, and that an S3 store is working there)",
			   reply->err.msg, s3_endpoint_setting(&s3->config));
	err_prefix(err, "cannot list bucket \"%s\" at %s", s3->config.bucket,
		   s3->pool.endpoints->url.origin);
}

/* The first requests of a mount: a listing through each endpoint, all in parallel. */
struct first_listing {
	struct store store;
	struct s3 *s3;
	struct s3_server *servers[S3_SERVERS_MAX];
	struct store_req *reqs;
};

static void submit_to_server(struct store *store, struct store_req *req)
{
	struct first_listing *first = container_of(store, struct first_listing, store);

	s3_start(first->s3, req,
		 (struct s3_call_options){ .server = first->servers[req - first->reqs] });
}

/*
 * Use only the first endpoint that has answered, a preferred one if possible. The others stay down
 * until they pass a health check.
 */
static void choose_first_endpoint(const struct first_listing *first, size_t count)
{
	struct s3 *s3 = first->s3;
	uint64_t answered = 0;

	for (size_t i = 0; i < count; i++)
		answered |= (uint64_t)!first->reqs[i].reply.result << i;
	answered = answered & s3->config.preferred_endpoints ?: answered;
	if (answered)
		s3->first = first->servers[__builtin_ctzll(answered)]->endpoint;
	for (size_t i = 0; i < count && s3->first; i++) {
		const struct store_reply *reply = &first->reqs[i].reply;

		if (first->servers[i]->endpoint == s3->first)
			s3->first->accepted = s3->first->proven = true;
		else
			s3_server_mark_down(first->servers[i], reply->result ? reply->err.msg : "");
	}
	s3->store.renames = s3->first && s3->first->offers_renames;
	s3->connected = s3->first;
}

/*
 * Check the bucket with a listing instead of HeadBucket, for two reasons. A failed listing has a
 * body that explains the error. And credentials that are limited to the prefix are still allowed to
 * list it.
 */
static int check_bucket(struct s3 *s3, int64_t deadline, struct err *err)
{
	int64_t timeout = MIN(s3_first_timeout(&s3->config), MAX(deadline - clock_now(), SEC));
	size_t count = s3->pool.endpoint_count;
	struct first_listing first = { .store.submit = submit_to_server, .s3 = s3 };
	int ret;

	first.reqs = calloc(count, sizeof(*first.reqs));
	if (!first.reqs)
		return err_nomem(err);
	for (size_t i = 0; i < count; i++) {
		first.servers[i] = s3_endpoint_get_server(&s3->pool.endpoints[i]);
		first.reqs[i] = (struct store_req){
			.op = STORE_LIST, .key = "", .max_keys = 1, .timeout = timeout
		};
	}
	store_call_all(&first.store, first.reqs, count);
	choose_first_endpoint(&first, count);
	ret = s3->connected ? 0 : first.reqs->reply.result;
	if (ret)
		explain_listing(s3, &first.reqs->reply, err);
	for (size_t i = 0; i < count; i++) {
		store_req_fini(&first.reqs[i]);
		s3_server_put(first.servers[i]);
	}
	free(first.reqs);
	return ret;
}

static void submit(struct store *store, struct store_req *req)
{
	struct s3 *s3 = container_of(store, struct s3, store);

	if (req->predecessor)
		s3_submit_keeping_tags_acls(s3, req);
	else
		s3_start(s3, req,
			 (struct s3_call_options){ .precondition = s3_plan_precondition(s3, req) });
}

static int prove_conditions(struct store *store, struct err *err)
{
	return s3_prove_conditions(container_of(store, struct s3, store), err);
}

static bool enforces_condition(struct store *store, const struct store_req *req)
{
	return s3_plan_precondition(container_of(store, struct s3, store), req).enforcement ==
	       S3_ENFORCE_BY_STORE;
}

static size_t token_limit(struct store *store, enum store_op op)
{
	return s3_pool_token_limit(&container_of(store, struct s3, store)->pool, op);
}

int s3_create_keyless(const struct s3_config *config, struct s3 **out, struct err *err)
{
	struct s3 *s3;
	int ret;

	if (strlen(config->prefix) >= STORE_KEY_MAX)
		return err_set(err, -ENAMETOOLONG, "the prefix leaves no room for names");
	s3 = calloc(1, sizeof(*s3));
	if (!s3)
		return err_nomem(err);
	s3->store.submit = submit;
	s3->store.token_limit = token_limit;
	s3->store.prove_conditions = prove_conditions;
	s3->store.enforces_condition = enforces_condition;
	s3->store.copy_max = COPY_MAX;
	s3->store.key_max = STORE_KEY_MAX - strlen(config->prefix);
	s3->config = *config;
	s3->dialect = s3_http_dialect(s3, "RDMA is switched off");
	s3_precondition_table_init(&s3->preconditions);
	s3_stats_init(&s3->stats);
	outage_init(&s3->outage);
	nosleep_mutex_init(&s3->region_clock.lock.mutex);
	ret = s3_pool_init(&s3->pool, config, &s3->dialect, err) ?: check_ca_bundle(config, err);
	if (!ret)
		ret = start_threads(s3, err);
	if (ret) {
		s3_close(s3);
		return ret;
	}
	*out = s3;
	return 0;
}

int s3_create(const struct s3_config *config, struct s3 **out, struct err *err)
{
	struct s3 *s3;
	int ret = s3_create_keyless(config, &s3, err);

	if (ret)
		return ret;
	ret = aws_provider_create(config->credentials, s3->http, s3_first_timeout(config),
				  &s3->provider, err);
	if (ret)
		s3_close(s3);
	else
		*out = s3;
	return ret;
}

int s3_open(const struct s3_config *config, struct s3 **out, struct err *err)
{
	int64_t deadline = clock_now() + OPEN_TIMEOUT;
	struct s3 *s3;
	int ret = s3_create(config, &s3, err);

	if (ret)
		return ret;
	ret = check_bucket(s3, deadline, err);
	if (ret)
		s3_close(s3);
	else
		*out = s3;
	return ret;
}

void s3_close(struct s3 *s3)
{
	if (s3->probe_cleanup)
		workq_destroy(s3->probe_cleanup);
	if (s3->provider)
		s3_cancel_all(s3);
	s3_pool_fini(&s3->pool);
	if (s3->verifiers)
		workq_destroy(s3->verifiers);
	if (s3->provider)
		aws_provider_destroy(s3->provider);
	if (s3->http)
		http_engine_destroy(s3->http);
	pthread_mutex_destroy(&s3->region_clock.lock.mutex);
	outage_fini(&s3->outage);
	s3_stats_fini(&s3->stats);
	s3_precondition_table_fini(&s3->preconditions);
	s3->dialect.fabric->ops->close(s3->dialect.fabric);
	free(s3);
}

struct store *s3_store(struct s3 *s3)
{
	return &s3->store;
}

void s3_set_write_gate(struct s3 *s3, struct store_gate *gate)
{
	s3->write_gate = gate;
}

void s3_cancel_all(struct s3 *s3)
{
	s3_refresh_stop(&s3->pool, clock_now() + HEALTH_CHECK_GRACE);
	aws_provider_cancel(s3->provider);
	if (s3->http)
		http_engine_cancel(s3->http);
}

void s3_status(struct s3 *s3, struct s3_status *out)
{
	struct s3_corrections corrections = s3_current_corrections(s3);
	struct http_status http = { 0 };

	if (s3->http)
		http_engine_status(s3->http, &http);
	*out = (struct s3_status){
		.throttled = http.throttled,
		.concurrency = { http.limits[HTTP_CLASS_NAMES], http.limits[HTTP_CLASS_READS],
				 http.limits[HTTP_CLASS_WRITES] },
		.clock_skew = corrections.skew,
		.credentials_expire_at = aws_provider_status(s3->provider).expire_at,
		.ignores_checksums = s3->crc_support == S3_CRC_IGNORED,
	};
	s3_stats_status(&s3->stats, out);
	snprintf(out->region, sizeof(out->region), "%s",
		 *corrections.region ? corrections.region : s3->config.region);
	snprintf(out->credentials, sizeof(out->credentials), "%s", s3->config.credentials->name);
	s3_pool_token_status(&s3->pool, &out->tokens);
}

size_t s3_servers(struct s3 *s3, struct s3_server_status out[S3_SERVERS_MAX])
{
	return s3_pool_list(&s3->pool, out);
}

struct s3_compared_endpoints s3_compared_endpoints(struct s3 *s3)
{
	struct s3_compared_endpoints out = { 0 };

	for (unsigned i = 0; i < s3->pool.endpoint_count; i++) {
		out.same_store |= (uint64_t)s3->pool.endpoints[i].proven << i;
		out.other_store |= (uint64_t)s3->pool.endpoints[i].mismatched << i;
	}
	return out;
}

struct fabric *s3_fabric(struct s3 *s3)
{
	return s3->dialect.fabric;
}

void s3_drop_fabric(struct s3 *s3, const char *reason)
{
	s3->dialect.fabric->ops->close(s3->dialect.fabric);
	s3->dialect = s3_http_dialect(s3, reason);
}
