/*
 * relay.c: forwards the gateway's requests to its upstream store. include/transport/relay.h
 * describes the interface.
 */
#include "transport/relay.h"

#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/parse.h"
#include "http/stream.h"
#include "s3/endpoints/failure_detection.h"
#include "s3/endpoints/refresh.h"
#include "s3/request/auth_errors.h"
#include "s3/request/error_mapping.h"
#include "s3/request/sign.h"
#include "transport/sigv4.h"

#define KEYS_TIMEOUT (5 * SEC)
#define CHECK_TIMEOUT (5 * SEC)
/*
 * If a client disconnects after the upstream server has been silent this long, that counts as a
 * failure of the server.
 */
#define SUSPICIOUS_SILENCE SEC
#define DOCUMENT_MAX (64 * KIB)

enum {
	ATTEMPTS_MAX = 4,
	SLOW_FACTOR = 30,
};

struct s3_relay {
	struct s3 *s3;
	struct http_conn_cache conns;
};

struct s3_relay_call {
	struct s3_relay *relay;
	const struct s3_relay_request *request;
	struct s3_call call;  /* @stream drives its HTTP call */
	struct store_req req; /* a dummy, which receives the message of a failure */
	struct http_stream stream;
	struct s3_relay_answer answer;
	int64_t stall_timeout;
	bool open, reported;
	sem_t keys_ready;
};

static bool is_method(const struct s3_relay_call *relayed, const char *method)
{
	return strcmp(relayed->request->method, method) == 0;
}

static void on_keys(struct aws_waiter *waiter, bool renewed)
{
	sem_post(&container_of(waiter, struct s3_relay_call, call.waiter)->keys_ready);
}

struct s3_relay_call *s3_relay_call_create(struct s3_relay *relay,
					   const struct s3_relay_request *request)
{
	struct s3_relay_call *relayed = calloc(1, sizeof(*relayed));

	if (!relayed)
		return NULL;
	relayed->relay = relay;
	relayed->request = request;
	relayed->req.op = is_method(relayed, "HEAD") ? STORE_HEAD : STORE_GET;
	relayed->call.s3 = relay->s3;
	relayed->call.req = &relayed->req;
	relayed->call.waiter.ready = on_keys;
	relayed->stream.call = &relayed->call.http;
	relayed->stream.watched = request->asker;
	relayed->answer.headers = &relayed->call.http.reply.headers;
	relayed->stall_timeout = relay->s3->config.timeout * (request->slow ? SLOW_FACTOR : 1);
	sem_init(&relayed->keys_ready, 0, 0);
	return relayed;
}

/*
 * Tell the endpoint pool how the attempt went, at most once for each attempt. A success is reported
 * only when the attempt is released, because until then the reply's body may still break off.
 */
static void report(struct s3_relay_call *relayed)
{
	struct s3_call *call = &relayed->call;

	if (!relayed->reported && call->http.reply.began)
		s3_server_report(call->attempt.server, &call->http, call->choice.server);
	relayed->reported = true;
}

static void release_attempt(struct s3_relay_call *relayed)
{
	if (relayed->stream.answered)
		report(relayed);
	relayed->reported = false;
	http_stream_close(&relayed->stream);
	s3_release_attempt(&relayed->call);
	strbuf_free(&relayed->answer.document);
}

void s3_relay_call_destroy(struct s3_relay_call *relayed)
{
	release_attempt(relayed);
	sem_destroy(&relayed->keys_ready);
	free(relayed);
}

const struct s3_relay_answer *s3_relay_call_answer(const struct s3_relay_call *relayed)
{
	return &relayed->answer;
}

static int build(struct s3_relay_call *relayed)
{
	const struct s3_relay_request *request = relayed->request;
	struct s3_call *call = &relayed->call;
	struct strbuf path = { 0 };
	int ret = fields_copy(&call->attempt.headers, request->headers);

	call->attempt.server = s3_pool_pick(&call->s3->pool, &call->choice);
	call->attempt.corrections = s3_current_corrections(call->s3);
	call->attempt.keys = aws_provider_keys(call->s3->provider);
	call->http.method = request->method;
	call->http.headers = &call->attempt.headers;
	call->http.body_len = request->body_len;
	call->http.stall_timeout = relayed->stall_timeout;
	strbuf_puts(&path, "/");
	uri_encode(&path, request->bucket ?: "");
	strbuf_puts(&path, request->key ? "/" : "");
	uri_encode_path(&path, request->key ?: "");
	s3_address(call, strbuf_str(&path), request->query);
	if (!ret)
		ret = s3_sign(call, strbuf_str(&path), request->query, request->payload_hash);
	if (path.failed || call->attempt.url.failed || call->attempt.headers.failed)
		ret = -ENOMEM;
	strbuf_free(&path);
	return ret;
}

/* Return: the stream's error, after reporting it to the endpoint pool. */
static int transfer_failed(struct s3_relay_call *relayed, struct err *err)
{
	struct s3_call *call = &relayed->call;
	struct http_call *http = &call->http;
	int error = http->reply.error;

	err_format(err, "%s", http->reply.err.msg);
	if (error == -ECANCELED && !relayed->request->slow && http->reply.began &&
	    clock_now() - http->not_before - http->reply.moving_for >= SUSPICIOUS_SILENCE)
		http->reply.error = err_set(&http->reply.err, -EIO, "it is silent");
	report(relayed);
	return error;
}

/*
 * Read the body of an error reply, up to DOCUMENT_MAX. The reply still counts as a refusal if its
 * body breaks off.
 */
static void read_document(struct s3_relay_call *relayed)
{
	struct http_reply *reply = &relayed->call.http.reply;
	char piece[4 * KIB];
	ssize_t len;

	while (reply->body.len < DOCUMENT_MAX &&
	       (len = http_stream_read(&relayed->stream, piece, sizeof(piece), 1)) > 0)
		strbuf_add(&reply->body, piece, len);
	http_stream_close(&relayed->stream);
	reply->error = 0;
}

/*
 * If the refusal may be due to our credentials, wait for them to be renewed. Return: whether they
 * were.
 */
static bool renew_keys(struct s3_relay_call *relayed)
{
	struct s3_call *call = &relayed->call;

	call->time.deadline = clock_now() + KEYS_TIMEOUT;
	if (!s3_should_renew_keys(call))
		return false;
	aws_provider_renew(call->s3->provider, &call->waiter);
	TEMP_FAILURE_RETRY(sem_wait(&relayed->keys_ready));
	return call->waiter.renewed;
}

/*
 * Whether the refusal concerns the gateway's own credentials or signature, or quotes its session
 * token. The gateway's client must not see such a reply.
 */
static bool is_about_signature(const struct s3_call *call, const char *code)
{
	const char *token = call->attempt.keys->token;

	return call->attempt.blame || strcmp(code, "RequestTimeTooSkewed") == 0 ||
	       strcmp(code, "AuthorizationHeaderMalformed") == 0 ||
	       (token && strstr(strbuf_str(&call->http.reply.body), token));
}

static int refused(struct s3_relay_call *relayed, struct err *err)
{
	struct s3_relay_answer *answer = &relayed->answer;
	struct s3_call *call = &relayed->call;
	unsigned correction_count = call->correction_count;
	bool renewed;

	read_document(relayed);
	report(relayed);
	if (strbuf_error(&call->http.reply.body))
		return err_nomem(err);
	renewed = renew_keys(relayed);
	s3_read_error(call);
	s3_error_code(call, answer->code);
	*err = relayed->req.reply.err;
	if (renewed || call->correction_count > correction_count)
		return -EAGAIN;
	if (is_about_signature(call, answer->code))
		return -EKEYREJECTED;
	answer->document = call->http.reply.body;
	call->http.reply.body = (struct strbuf){ 0 };
	return -EREMOTEIO;
}

static uint64_t announced_length(const struct s3_relay_answer *answer)
{
	const char *text = fields_get(answer->headers, "content-length");
	uint64_t length;

	if (answer->status == 204)
		return 0;
	if (!text || fields_get(answer->headers, "transfer-encoding") || parse_u64(text, &length))
		return S3_LENGTH_UNKNOWN;
	return length;
}

static int read_answer(struct s3_relay_call *relayed, struct err *err)
{
	struct s3_relay_answer *answer = &relayed->answer;
	struct s3_call *call = &relayed->call;

	answer->status = call->http.reply.status;
	answer->length = announced_length(answer);
	if (answer->status / 100 != 2)
		return refused(relayed, err);
	s3_should_renew_keys(call); /* called only to mark the credentials as accepted */
	if (!relayed->stream.all_sent)
		return err_set(err, -EIO, "it answered before it had the whole body");
	return 0;
}

/*
 * Handle the @result of opening the stream or writing to it, and read the answer if it has begun.
 */
static int after_step(struct s3_relay_call *relayed, int result, struct err *err)
{
	if (result)
		return transfer_failed(relayed, err);
	return relayed->stream.answered ? read_answer(relayed, err) : 0;
}

/*
 * Whether a failure to open the stream can be retried. No byte of the request's body has been sent
 * yet, so a request that has a body cannot have taken effect.
 */
static bool may_repeat(const struct s3_relay_call *relayed, int error)
{
	const struct http_reply *reply = &relayed->call.http.reply;

	if (error != -EIO || !reply->error || relayed->call.choice.server)
		return error == -EAGAIN;
	return !reply->sent || relayed->request->body_len || is_method(relayed, "GET") ||
	       is_method(relayed, "HEAD");
}

static int attempt(struct s3_relay_call *relayed, struct err *err)
{
	struct s3_call *call = &relayed->call;

	if (build(relayed))
		return err_nomem(err);
	return after_step(relayed,
			  http_stream_open(&relayed->stream, &relayed->relay->conns,
					   call->attempt.server, call->s3->config.ca_bundle),
			  err);
}

/*
 * Open the stream, unless that has been done. A request without a body has its answer when this
 * returns.
 */
static int open_once(struct s3_relay_call *relayed, struct err *err)
{
	int ret;

	if (relayed->open)
		return 0;
	relayed->open = true;
	ret = attempt(relayed, err);
	for (int count = 1; count < ATTEMPTS_MAX && may_repeat(relayed, ret); count++) {
		release_attempt(relayed);
		ret = attempt(relayed, err);
	}
	return ret;
}

int s3_relay_call_write(struct s3_relay_call *relayed, const void *data, size_t len,
			struct err *err)
{
	int ret = len ? open_once(relayed, err) : 0;

	if (ret || !len)
		return ret;
	return after_step(relayed, http_stream_write(&relayed->stream, data, len), err);
}

/* If the request has a body, the write of its last byte has already waited for the answer. */
int s3_relay_call_finish(struct s3_relay_call *relayed, struct err *err)
{
	int ret = open_once(relayed, err);

	if (!ret && !relayed->stream.answered)
		return err_set(err, -EIO, "the request ended without an answer");
	return ret;
}

ssize_t s3_relay_call_read(struct s3_relay_call *relayed, void *buf, size_t room, size_t least,
			   struct err *err)
{
	ssize_t len = http_stream_read(&relayed->stream, buf, room, least);

	return len < 0 ? transfer_failed(relayed, err) : len;
}

/*
 * Send ListBuckets to @server, or to any if that is NULL. AccessDenied counts as success, since it
 * shows that the store recognises our credentials.
 */
static int check(struct s3_relay *relay, struct s3_server *server, struct err *err)
{
	const struct fields none = { 0 };
	char hash[SIGV4_HEX_SIZE], start[4 * KIB];
	const struct s3_relay_request request = { "GET", .query = &none, .headers = &none,
						  .payload_hash = hash, .asker = -1 };
	struct s3_relay_call *relayed =
		sigv4_hash("", 0, hash) ? NULL : s3_relay_call_create(relay, &request);
	int ret;

	if (!relayed)
		return err_nomem(err);
	relayed->call.choice.server = server;
	relayed->stall_timeout = MIN(relayed->stall_timeout, CHECK_TIMEOUT);
	ret = s3_relay_call_finish(relayed, err);
	/* Read the body, so that the connection can usually be reused. */
	if (!ret)
		http_stream_read(&relayed->stream, start, sizeof(start), sizeof(start));
	if (ret == -EREMOTEIO && strcmp(relayed->answer.code, "AccessDenied") == 0)
		ret = 0;
	s3_relay_call_destroy(relayed);
	return ret;
}

int s3_relay_check(struct s3_relay *relay, struct err *err)
{
	return check(relay, NULL, err);
}

static int health_check(void *relay, struct s3_server *server, struct err *err)
{
	return check(relay, server, err);
}

int s3_relay_open(const struct s3_config *config, struct s3_relay **out, struct err *err)
{
	struct s3_relay *relay = calloc(1, sizeof(*relay));
	int ret = relay ? s3_create(config, &relay->s3, err) : err_nomem(err);
	struct s3_endpoint_pool *pool;

	if (ret) {
		free(relay);
		return ret;
	}
	http_conn_cache_init(&relay->conns);
	relay->s3->connected = true;
	pool = &relay->s3->pool;
	for (unsigned i = 0; i < pool->endpoint_count; i++)
		pool->endpoints[i].accepted = true;
	s3_refresh_start(pool, (struct s3_health_checker){ health_check, relay }, 0);
	*out = relay;
	return 0;
}

void s3_relay_close(struct s3_relay *relay)
{
	s3_refresh_stop(&relay->s3->pool, FOREVER);
	http_conn_cache_fini(&relay->conns);
	s3_close(relay->s3);
	free(relay);
}
