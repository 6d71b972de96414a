/* Opening and closing the client, and its first contact with an endpoint. */
#include "client.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "http/errand.h"

#define OPEN_TIMEOUT (8 * SEC)
#define COPY_MAX (5 * GIB)

enum {
	VERIFIER_THREADS = 4
};

static int parse_endpoint(struct s3 *s3, struct err *err)
{
	int ret = http_url_parse(s3->config.endpoint, &s3->url);

	if (ret == -ENOMEM)
		return err_nomem(err);
	if (ret || strcmp(s3->url.target, "/") != 0)
		return err_set(err, -EINVAL,
			       "the endpoint must be http://HOST[:PORT] or https://HOST[:PORT]; "
			       "check %s",
			       s3_endpoint_setting(s3));
	s3->virtual_host = s3_is_virtual(s3->config.addressing, &s3->url, s3->config.bucket);
	return 0;
}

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
			   reply->err.msg, s3_endpoint_setting(s3));
	err_prefix(err, "cannot list bucket \"%s\" at %s", s3->config.bucket, s3->url.origin);
}

/* A listing, as its errors have a body, and credentials that are limited to the prefix allow it. */
static int check_bucket(struct s3 *s3, int64_t deadline, struct err *err)
{
	struct store_req req = { .op = STORE_LIST,
				 .key = "",
				 .max_keys = 1,
				 .timeout = MIN(s3_first_timeout(&s3->config),
						MAX(deadline - clock_now(), SEC)) };
	int ret = store_call(&s3->store, &req);

	if (ret)
		explain_listing(s3, &req.reply, err);
	store_req_fini(&req);
	s3->connected = !ret;
	return ret;
}

static size_t token_limit(struct store *store, enum store_op op)
{
	return s3_tokens_limit(&container_of(store, struct s3, store)->tokens, op);
}

static int create(const struct s3_config *config, struct s3 **out, struct err *err)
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
	s3_tokens_init(&s3->tokens, config->checksum);
	s3_guard_init(&s3->guard);
	s3_stats_init(&s3->stats);
	pthread_mutex_init(&s3->site.lock, NULL);
	ret = parse_endpoint(s3, err) ?: check_ca_bundle(config, err);
	if (!ret)
		ret = start_threads(s3, err);
	if (ret) {
		s3_close(s3);
		return ret;
	}
	*out = s3;
	return 0;
}

int s3_open(const struct s3_config *config, struct s3 **out, struct err *err)
{
	int64_t deadline = clock_now() + OPEN_TIMEOUT;
	struct s3 *s3;
	int ret = create(config, &s3, err);

	if (ret)
		return ret;
	ret = aws_provider_create(config->credentials, s3->http, s3_first_timeout(config),
				  &s3->provider, err);
	if (!ret)
		ret = check_bucket(s3, deadline, err);
	if (ret)
		s3_close(s3);
	else
		*out = s3;
	return ret;
}

static int read_greeting(const struct s3 *s3, const struct http_reply *reply,
			 struct s3_greeting *out, struct err *err)
{
	const char *text = fields_get(&reply->headers, "date");
	struct strbuf advice = { 0 };
	time_t date;

	if (reply->error) {
		http_advise(reply, s3_endpoint_setting(s3), &advice);
		err_format(err, "cannot reach %s: %s (%s)", s3->url.origin, reply->err.msg,
			   strbuf_str(&advice));
		strbuf_free(&advice);
		return reply->error;
	}
	*out = (struct s3_greeting){ .local = reply->local, .peer = reply->peer };
	out->dated = text && date_parse(DATE_HTTP, text, &date) == 0;
	if (out->dated)
		out->skew = date - time(NULL);
	return 0;
}

int s3_greet(const struct s3_config *config, struct s3_greeting *out, struct err *err)
{
	struct fields headers = { 0 };
	struct strbuf url = { 0 };
	struct http_errand errand = { .http = { .method = "HEAD", .headers = &headers } };
	struct s3 *s3;
	int ret = create(config, &s3, err);

	if (ret)
		return ret;
	s3_add_origin(&url, s3, s3->url.origin);
	strbuf_printf(&url, "/%s", s3->virtual_host ? "" : config->bucket);
	errand.http.url = url.data;
	if (strbuf_error(&url)) {
		ret = err_nomem(err);
	} else {
		http_run_errand(s3->http, &errand, clock_now() + s3_first_timeout(config));
		ret = read_greeting(s3, &errand.http.reply, out, err);
	}
	http_call_reset(&errand.http);
	s3_close(s3);
	strbuf_free(&url);
	return ret;
}

void s3_close(struct s3 *s3)
{
	if (s3->tidier)
		workq_destroy(s3->tidier);
	if (s3->verifiers)
		workq_destroy(s3->verifiers);
	if (s3->provider) {
		s3_cancel_all(s3);
		aws_provider_destroy(s3->provider);
	}
	if (s3->http)
		http_engine_destroy(s3->http);
	pthread_mutex_destroy(&s3->site.lock);
	s3_stats_fini(&s3->stats);
	s3_guard_fini(&s3->guard);
	s3_tokens_fini(&s3->tokens);
	http_url_free(&s3->url);
	free(s3);
}

struct store *s3_store(struct s3 *s3)
{
	return &s3->store;
}

void s3_cancel_all(struct s3 *s3)
{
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
		.ignores_checksums = s3->ignores_checksums,
	};
	s3_stats_status(&s3->stats, out);
	snprintf(out->region, sizeof(out->region), "%s",
		 *bearings.region ? bearings.region : s3->config.region);
	snprintf(out->credentials, sizeof(out->credentials), "%s", s3->config.credentials->name);
	s3_tokens_status(&s3->tokens, out);
}
