/* Opening and closing the client, and its first contact with an endpoint. */
#include "client.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/event.h"

#define CONNECT_TIMEOUT (6 * SEC)
#define COPY_MAX (5 * GIB)
#define GREETING_PAUSE (50 * MSEC)

enum {
	VERIFIER_THREADS = 4,
	GREETING_ATTEMPTS = 4,
};

static bool url_has(CURLU *url, CURLUPart which, const char *harmless)
{
	char *part = NULL;
	bool found = !curl_url_get(url, which, &part, 0) && strcmp(part, harmless) != 0;

	curl_free(part);
	return found;
}

/* The Host header is signed, so it must be as curl would send it: without a default port. */
static int parse_endpoint(struct s3 *s3, struct err *err)
{
	char *scheme = NULL, *host = NULL, *port = NULL;
	struct strbuf origin = { 0 };
	CURLU *url = curl_url();
	int ret;

	if (!url)
		return err_nomem(err);
	if (curl_url_set(url, CURLUPART_URL, s3->config.endpoint, 0) ||
	    curl_url_get(url, CURLUPART_SCHEME, &scheme, 0) ||
	    curl_url_get(url, CURLUPART_HOST, &host, 0) ||
	    (strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0) ||
	    url_has(url, CURLUPART_PATH, "/") || url_has(url, CURLUPART_QUERY, "") ||
	    url_has(url, CURLUPART_USER, "")) {
		/* Not quoted: it may hold a password. */
		ret = err_set(err, -EINVAL,
			      "the endpoint must be http://HOST[:PORT] or https://HOST[:PORT]");
		goto out;
	}
	strbuf_printf(&origin, "%s://%s", scheme, host);
	if (!curl_url_get(url, CURLUPART_PORT, &port, CURLU_NO_DEFAULT_PORT))
		strbuf_printf(&origin, ":%s", port);
	s3->origin = origin.data;
	s3->host_name = *host == '[' ? strndup(host + 1, strlen(host) - 2) : strdup(host);
	ret = strbuf_error(&origin) || !s3->host_name ? err_nomem(err) : 0;
out:
	curl_free(port);
	curl_free(host);
	curl_free(scheme);
	curl_url_cleanup(url);
	return ret;
}

static int check_ca_bundle(const char *path, struct err *err)
{
	struct stat st;

	if (!path)
		return 0;
	if (stat(path, &st))
		return err_sys(err, "AWS_CA_BUNDLE \"%s\"", path);
	return S_ISREG(st.st_mode)
		       ? 0
		       : err_set(err, -EINVAL, "AWS_CA_BUNDLE \"%s\" is not a file", path);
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

/* A listing, as its errors have a body, and credentials that are limited to the prefix allow it. */
static int check_bucket(struct s3 *s3, struct err *err)
{
	struct store_req req = { .op = STORE_LIST,
				 .key = "",
				 .max_keys = 1,
				 .timeout = MIN(s3->config.timeout, CONNECT_TIMEOUT) };
	int ret = store_call(&s3->store, &req);

	if (ret)
		err_format(err, "cannot list bucket \"%s\" at %s: %s", s3->config.bucket,
			   s3->origin, req.reply.err.msg);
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
	ret = parse_endpoint(s3, err) ?: check_ca_bundle(config->ca_bundle, err);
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
	struct s3 *s3;
	int ret = create(config, &s3, err);

	if (ret)
		return ret;
	ret = check_bucket(s3, err);
	if (ret)
		s3_close(s3);
	else
		*out = s3;
	return ret;
}

struct greeter {
	struct http_call http;
	struct event answered;
};

static void greeter_done(struct http_call *http)
{
	event_signal(&container_of(http, struct greeter, http)->answered);
}

static void knock(struct s3 *s3, struct greeter *greeter)
{
	struct http_call *http = &greeter->http;

	for (int i = 0; i < GREETING_ATTEMPTS; i++) {
		uint64_t seen = event_count(&greeter->answered);

		http_call_reset(http);
		http->not_before = clock_now() + i * GREETING_PAUSE;
		http_submit(s3->http, http);
		event_wait(&greeter->answered, seen, FOREVER);
		if (!http->reply.error || http->reply.hopeless || clock_now() >= http->deadline)
			break;
	}
}

static int read_greeting(const struct s3 *s3, const struct http_reply *reply,
			 struct s3_greeting *out, struct err *err)
{
	const char *text = fields_get(&reply->headers, "date");
	time_t date;

	if (reply->error)
		return err_set(err, reply->error, "cannot reach %s: %s", s3->origin,
			       reply->err.msg);
	*out = (struct s3_greeting){ .local = reply->local, .peer = reply->peer };
	out->dated = text && date_parse(DATE_HTTP, text, &date) == 0;
	if (out->dated)
		out->skew = date - time(NULL);
	return 0;
}

int s3_greet(const struct s3_config *config, struct s3_greeting *out, struct err *err)
{
	int64_t timeout = MIN(config->timeout, CONNECT_TIMEOUT);
	struct fields headers = { 0 };
	struct strbuf url = { 0 };
	struct greeter greeter = { .http = { .method = "HEAD",
					     .headers = &headers,
					     .deadline = clock_now() + timeout,
					     .patience = timeout,
					     .done = greeter_done } };
	struct s3 *s3;
	int ret = create(config, &s3, err);

	if (ret)
		return ret;
	event_init(&greeter.answered);
	strbuf_printf(&url, "%s/%s", s3->origin, config->bucket);
	greeter.http.url = url.data;
	if (strbuf_error(&url)) {
		ret = err_nomem(err);
	} else {
		knock(s3, &greeter);
		ret = read_greeting(s3, &greeter.http.reply, out, err);
	}
	http_call_reset(&greeter.http);
	s3_close(s3); /* first, as its thread may still be signalling */
	event_fini(&greeter.answered);
	strbuf_free(&url);
	return ret;
}

void s3_close(struct s3 *s3)
{
	if (s3->tidier)
		workq_destroy(s3->tidier);
	if (s3->verifiers)
		workq_destroy(s3->verifiers);
	if (s3->http)
		http_engine_destroy(s3->http);
	pthread_mutex_destroy(&s3->site.lock);
	s3_stats_fini(&s3->stats);
	s3_guard_fini(&s3->guard);
	s3_tokens_fini(&s3->tokens);
	free(s3->host_name);
	free(s3->origin);
	free(s3);
}

struct store *s3_store(struct s3 *s3)
{
	return &s3->store;
}

void s3_cancel_all(struct s3 *s3)
{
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
		.credentials = "the environment",
		.ignores_checksums = s3->ignores_checksums,
	};
	s3_stats_status(&s3->stats, out);
	snprintf(out->region, sizeof(out->region), "%s",
		 *bearings.region ? bearings.region : s3->config.region);
	s3_tokens_status(&s3->tokens, out);
}
