/* Opening and closing the client, and its first contact with the store. */
#include "client.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/nosleep.h"

#define OPEN_TIMEOUT (8 * SEC)
#define VISIT_GRACE SEC /* for a probe to remove its object */
#define COPY_MAX (5 * GIB)

enum {
	VERIFIER_THREADS = 16 /* they start as needed, and MD5 needs one for each 500 MB/s */
};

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
	int ret = http_engine_create(s3->config.ca_bundle, &s3->http);

	if (!ret)
		ret = workq_create("verify", VERIFIER_THREADS, &s3->verifiers);
	if (!ret)
		ret = workq_create("probe-tidy", 1, &s3->tidier);
	if (ret)
		return err_set(err, ret, "cannot start the HTTP client: %s", strerror(-ret));
	return 0;
}

/* Advice comes last, in brackets. What has none, and is no refusal, may be no store's answer. */
static void explain_listing(const struct s3 *s3, const struct store_reply *reply, struct err *err)
{
	const char *bracket = strrchr(reply->err.msg, ')');

	if (reply->result == -EACCES || (bracket && !bracket[1]))
		*err = reply->err;
	else
		err_format(err, "%s (check %s, and that an S3 store is working there)",
			   reply->err.msg, s3_endpoint_setting(&s3->config));
	err_prefix(err, "cannot list bucket \"%s\" at %s", s3->config.bucket,
		   s3->roster.endpoints->url.origin);
}

/* The first listing through each endpoint. */
struct roll_call {
	struct store store;
	struct s3 *s3;
	struct s3_server *servers[S3_SERVERS_MAX];
	struct store_req *reqs;
};

static void call_server(struct store *store, struct store_req *req)
{
	struct roll_call *roll = container_of(store, struct roll_call, store);

	s3_start(roll->s3, req, (struct s3_manner){ .server = roll->servers[req - roll->reqs] });
}

/* The first that has answered is the one in use, until the others have been visited. */
static void read_roll(const struct roll_call *roll, size_t count)
{
	struct s3 *s3 = roll->s3;

	for (size_t i = 0; i < count && !s3->first; i++)
		if (!roll->reqs[i].reply.result)
			s3->first = roll->servers[i]->endpoint;
	for (size_t i = 0; i < count && s3->first; i++) {
		const struct store_reply *reply = &roll->reqs[i].reply;

		if (roll->servers[i]->endpoint == s3->first)
			s3->first->accepted = true;
		else
			s3_roster_drop(roll->servers[i], reply->result ? reply->err.msg : "");
	}
	s3->connected = s3->first;
}

/* A listing, as its errors have a body, and credentials that are limited to the prefix allow it. */
static int check_bucket(struct s3 *s3, int64_t deadline, struct err *err)
{
	int64_t timeout = MIN(s3_first_timeout(&s3->config), MAX(deadline - clock_now(), SEC));
	size_t count = s3->roster.endpoint_count;
	struct roll_call roll = { .store.submit = call_server, .s3 = s3 };
	int ret;

	roll.reqs = calloc(count, sizeof(*roll.reqs));
	if (!roll.reqs)
		return err_nomem(err);
	for (size_t i = 0; i < count; i++) {
		roll.servers[i] = s3_roster_hold(&s3->roster.endpoints[i]);
		roll.reqs[i] = (struct store_req){
			.op = STORE_LIST, .key = "", .max_keys = 1, .timeout = timeout
		};
	}
	store_call_all(&roll.store, roll.reqs, count);
	read_roll(&roll, count);
	ret = s3->connected ? 0 : roll.reqs->reply.result;
	if (ret)
		explain_listing(s3, &roll.reqs->reply, err);
	for (size_t i = 0; i < count; i++) {
		store_req_fini(&roll.reqs[i]);
		s3_roster_put(roll.servers[i]);
	}
	free(roll.reqs);
	return ret;
}

static size_t token_limit(struct store *store, enum store_op op)
{
	return s3_roster_token_limit(&container_of(store, struct s3, store)->roster, op);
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
	s3->store.submit = s3_submit;
	s3->store.token_limit = token_limit;
	s3->store.copy_max = COPY_MAX;
	s3->store.key_max = STORE_KEY_MAX - strlen(config->prefix);
	s3->config = *config;
	s3->dialect = s3_http_dialect(s3, "RDMA is switched off");
	s3_guard_init(&s3->guard);
	s3_stats_init(&s3->stats);
	outage_init(&s3->outage);
	nosleep_mutex_init(&s3->site.lock);
	ret = s3_roster_init(&s3->roster, config, &s3->dialect, err)
		      ?: check_ca_bundle(config, err);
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
	if (s3->tidier)
		workq_destroy(s3->tidier);
	if (s3->provider)
		s3_cancel_all(s3);
	s3_roster_fini(&s3->roster);
	if (s3->verifiers)
		workq_destroy(s3->verifiers);
	if (s3->provider)
		aws_provider_destroy(s3->provider);
	if (s3->http)
		http_engine_destroy(s3->http);
	pthread_mutex_destroy(&s3->site.lock);
	outage_fini(&s3->outage);
	s3_stats_fini(&s3->stats);
	s3_guard_fini(&s3->guard);
	s3->dialect.fabric->ops->close(s3->dialect.fabric);
	free(s3);
}

struct store *s3_store(struct s3 *s3)
{
	return &s3->store;
}

void s3_cancel_all(struct s3 *s3)
{
	s3_roster_stop(&s3->roster, clock_now() + VISIT_GRACE);
	aws_provider_cancel(s3->provider);
	if (s3->http)
		http_engine_cancel(s3->http);
}

void s3_status(struct s3 *s3, struct s3_status *out)
{
	struct s3_bearings bearings = s3_site_bearings(s3);
	struct http_status http = { 0 };

	if (s3->http)
		http_engine_status(s3->http, &http);
	*out = (struct s3_status){
		.throttled = http.throttled,
		.concurrency = { http.widths[HTTP_LANE_NAMES], http.widths[HTTP_LANE_READS],
				 http.widths[HTTP_LANE_WRITES] },
		.clock_skew = bearings.skew,
		.credentials_expire_at = aws_provider_status(s3->provider).expire_at,
		.ignores_checksums = s3->crc_support == S3_CRC_IGNORED,
	};
	s3_stats_status(&s3->stats, out);
	snprintf(out->region, sizeof(out->region), "%s",
		 *bearings.region ? bearings.region : s3->config.region);
	snprintf(out->credentials, sizeof(out->credentials), "%s", s3->config.credentials->name);
	s3_roster_status(&s3->roster, &out->tokens);
}
