#include "transport/relay.h"

#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/parse.h"
#include "client.h"
#include "http/stream.h"
#include "transport/sigv4.h"

#define KEYS_PATIENCE (5 * SEC)
#define CHECK_PATIENCE (5 * SEC)
#define SILENCE_SUSPECT SEC /* an asker that gives up after that counts against the server */
#define DOCUMENT_MAX (64 * KIB)

enum {
	ATTEMPTS_MAX = 4,
	SLOW_FACTOR = 30,
};

struct s3_relay {
	struct s3 *s3;
	struct http_lines lines;
};

struct s3_relay_call {
	struct s3_relay *relay;
	const struct s3_relay_request *request;
	struct s3_call call;  /* its HTTP call is the stream's */
	struct store_req req; /* for the words of a failure */
	struct http_stream stream;
	struct s3_answer answer;
	int64_t patience;
	bool open, reported;
	sem_t keys_ready;
};

static bool is_method(const struct s3_relay_call *relay_call, const char *method)
{
	return strcmp(relay_call->request->method, method) == 0;
}

static void on_keys(struct aws_waiter *waiter, bool renewed)
{
	sem_post(&container_of(waiter, struct s3_relay_call, call.waiter)->keys_ready);
}

struct s3_relay_call *s3_relay_call_create(struct s3_relay *relay,
					   const struct s3_relay_request *request)
{
	struct s3_relay_call *relay_call = calloc(1, sizeof(*relay_call));

	if (!relay_call)
		return NULL;
	relay_call->relay = relay;
	relay_call->request = request;
	relay_call->req.op = is_method(relay_call, "HEAD") ? STORE_HEAD : STORE_GET;
	relay_call->call.s3 = relay->s3;
	relay_call->call.req = &relay_call->req;
	relay_call->call.waiter.ready = on_keys;
	relay_call->stream.call = &relay_call->call.http;
	relay_call->stream.watched = request->asker;
	relay_call->answer.headers = &relay_call->call.http.reply.headers;
	relay_call->patience = relay->s3->config.timeout * (request->slow ? SLOW_FACTOR : 1);
	sem_init(&relay_call->keys_ready, 0, 0);
	return relay_call;
}

/* A success counts only once its body has come, as far as that is wanted. */
static void report(struct s3_relay_call *relay_call)
{
	struct s3_call *call = &relay_call->call;

	if (!relay_call->reported && call->http.reply.began)
		s3_roster_report(call->server, &call->http, call->wish.server);
	relay_call->reported = true;
}

static void forget_attempt(struct s3_relay_call *relay_call)
{
	if (relay_call->stream.answered)
		report(relay_call);
	relay_call->reported = false;
	http_stream_close(&relay_call->stream);
	s3_forget_attempt(&relay_call->call);
	strbuf_free(&relay_call->answer.document);
}

void s3_relay_call_destroy(struct s3_relay_call *relay_call)
{
	forget_attempt(relay_call);
	sem_destroy(&relay_call->keys_ready);
	free(relay_call);
}

const struct s3_answer *s3_relay_call_answer(const struct s3_relay_call *relay_call)
{
	return &relay_call->answer;
}

static int build(struct s3_relay_call *relay_call)
{
	const struct s3_relay_request *request = relay_call->request;
	struct s3_call *call = &relay_call->call;
	struct strbuf path = { 0 };
	int ret = fields_copy(&call->headers, request->headers);

	call->server = s3_roster_take(&call->s3->roster, &call->wish);
	call->bearings = s3_site_bearings(call->s3);
	call->keys = aws_provider_keys(call->s3->provider);
	call->http.method = request->method;
	call->http.headers = &call->headers;
	call->http.body_len = request->body_len;
	call->http.patience = relay_call->patience;
	strbuf_puts(&path, "/");
	uri_encode(&path, request->bucket ?: "");
	strbuf_puts(&path, request->key ? "/" : "");
	uri_encode_path(&path, request->key ?: "");
	s3_address(call, strbuf_str(&path), request->query);
	if (!ret)
		ret = s3_sign(call, strbuf_str(&path), request->query, request->payload_hash);
	if (path.failed || call->url.failed || call->headers.failed)
		ret = -ENOMEM;
	strbuf_free(&path);
	return ret;
}

static int broke_off(struct s3_relay_call *relay_call, struct err *err)
{
	struct s3_call *call = &relay_call->call;
	struct http_call *http = &call->http;
	int error = http->reply.error;

	err_format(err, "%s", http->reply.err.msg);
	if (error == -ECANCELED && !relay_call->request->slow && http->reply.began &&
	    clock_now() - http->not_before - http->reply.moving_for >= SILENCE_SUSPECT)
		http->reply.error = err_set(&http->reply.err, -EIO, "it is silent");
	report(relay_call);
	return error;
}

/* What does not fit is of no interest, and a refusal stands even if its body breaks off. */
static void read_document(struct s3_relay_call *relay_call)
{
	struct http_reply *reply = &relay_call->call.http.reply;
	char piece[4 * KIB];
	ssize_t len;

	while (reply->body.len < DOCUMENT_MAX &&
	       (len = http_stream_read(&relay_call->stream, piece, sizeof(piece), 1)) > 0)
		strbuf_add(&reply->body, piece, len);
	http_stream_close(&relay_call->stream);
	reply->error = 0;
}

static bool renew_keys(struct s3_relay_call *relay_call)
{
	struct s3_call *call = &relay_call->call;

	call->deadline = clock_now() + KEYS_PATIENCE;
	if (!s3_suspect_keys(call))
		return false;
	aws_provider_renew(call->s3->provider, &call->waiter);
	TEMP_FAILURE_RETRY(sem_wait(&relay_call->keys_ready));
	return call->waiter.renewed;
}

static bool is_about_signature(const struct s3_call *call, const char *code)
{
	const char *token = call->keys->token;

	return call->blame || strcmp(code, "RequestTimeTooSkewed") == 0 ||
	       strcmp(code, "AuthorizationHeaderMalformed") == 0 ||
	       (token && strstr(strbuf_str(&call->http.reply.body), token));
}

static int refused(struct s3_relay_call *relay_call, struct err *err)
{
	struct s3_answer *answer = &relay_call->answer;
	struct s3_call *call = &relay_call->call;
	unsigned corrections = call->corrections;
	bool renewed;

	read_document(relay_call);
	report(relay_call);
	if (strbuf_error(&call->http.reply.body))
		return err_nomem(err);
	renewed = renew_keys(relay_call);
	s3_read_error(call);
	s3_error_code(call, answer->code);
	*err = relay_call->req.reply.err;
	if (renewed || call->corrections > corrections)
		return -EAGAIN;
	if (is_about_signature(call, answer->code))
		return -EKEYREJECTED;
	answer->document = call->http.reply.body;
	call->http.reply.body = (struct strbuf){ 0 };
	return -EREMOTEIO;
}

static uint64_t announced_length(const struct s3_answer *answer)
{
	const char *text = fields_get(answer->headers, "content-length");
	uint64_t length;

	if (answer->status == 204)
		return 0;
	if (!text || fields_get(answer->headers, "transfer-encoding") || parse_u64(text, &length))
		return S3_LENGTH_UNKNOWN;
	return length;
}

static int read_answer(struct s3_relay_call *relay_call, struct err *err)
{
	struct s3_answer *answer = &relay_call->answer;
	struct s3_call *call = &relay_call->call;

	answer->status = call->http.reply.status;
	answer->length = announced_length(answer);
	if (answer->status / 100 != 2)
		return refused(relay_call, err);
	s3_suspect_keys(call); /* which notes that they work */
	if (!relay_call->stream.all_sent)
		return err_set(err, -EIO, "it answered before it had the whole body");
	return 0;
}

/* After a step of the stream that gave @result. */
static int take_stock(struct s3_relay_call *relay_call, int result, struct err *err)
{
	if (result)
		return broke_off(relay_call, err);
	return relay_call->stream.answered ? read_answer(relay_call, err) : 0;
}

/* Before the first byte of any body. */
static bool may_repeat(const struct s3_relay_call *relay_call, int error)
{
	const struct http_reply *reply = &relay_call->call.http.reply;

	if (error != -EIO || !reply->error || relay_call->call.wish.server)
		return error == -EAGAIN;
	return !reply->sent || relay_call->request->body_len || is_method(relay_call, "GET") ||
	       is_method(relay_call, "HEAD");
}

static int attempt(struct s3_relay_call *relay_call, struct err *err)
{
	struct s3_call *call = &relay_call->call;

	if (build(relay_call))
		return err_nomem(err);
	return take_stock(relay_call,
			  http_stream_open(&relay_call->stream, &relay_call->relay->lines,
					   call->server, call->s3->config.ca_bundle),
			  err);
}

/* A request without a body has its answer when this returns. */
static int open_once(struct s3_relay_call *relay_call, struct err *err)
{
	int ret;

	if (relay_call->open)
		return 0;
	relay_call->open = true;
	ret = attempt(relay_call, err);
	for (int count = 1; count < ATTEMPTS_MAX && may_repeat(relay_call, ret); count++) {
		forget_attempt(relay_call);
		ret = attempt(relay_call, err);
	}
	return ret;
}

int s3_relay_call_write(struct s3_relay_call *relay_call, const void *data, size_t len,
			struct err *err)
{
	int ret = len ? open_once(relay_call, err) : 0;

	if (ret || !len)
		return ret;
	return take_stock(relay_call, http_stream_write(&relay_call->stream, data, len), err);
}

/* The write of the last byte has waited for the answer. */
int s3_relay_call_finish(struct s3_relay_call *relay_call, struct err *err)
{
	int ret = open_once(relay_call, err);

	if (!ret && !relay_call->stream.answered)
		return err_set(err, -EIO, "the request ended without an answer");
	return ret;
}

ssize_t s3_relay_call_read(struct s3_relay_call *relay_call, void *buf, size_t room, size_t least,
			   struct err *err)
{
	ssize_t len = http_stream_read(&relay_call->stream, buf, room, least);

	return len < 0 ? broke_off(relay_call, err) : len;
}

/* Keys that may not list the buckets are refused in a way that shows them to be known. */
static int check(struct s3_relay *relay, struct s3_server *server, struct err *err)
{
	const struct fields none = { 0 };
	char hash[SIGV4_HEX_SIZE], start[4 * KIB];
	const struct s3_relay_request request = { "GET", .query = &none, .headers = &none,
						  .payload_hash = hash, .asker = -1 };
	struct s3_relay_call *relay_call =
		sigv4_hash("", 0, hash) ? NULL : s3_relay_call_create(relay, &request);
	int ret;

	if (!relay_call)
		return err_nomem(err);
	relay_call->call.wish.server = server;
	relay_call->patience = MIN(relay_call->patience, CHECK_PATIENCE);
	ret = s3_relay_call_finish(relay_call, err);
	if (!ret) /* so that the connection is kept, as a rule */
		http_stream_read(&relay_call->stream, start, sizeof(start), sizeof(start));
	if (ret == -EREMOTEIO && strcmp(relay_call->answer.code, "AccessDenied") == 0)
		ret = 0;
	s3_relay_call_destroy(relay_call);
	return ret;
}

int s3_relay_check(struct s3_relay *relay, struct err *err)
{
	return check(relay, NULL, err);
}

static int visit(void *relay, struct s3_server *server, struct err *err)
{
	return check(relay, server, err);
}

int s3_relay_open(const struct s3_config *config, struct s3_relay **out, struct err *err)
{
	struct s3_relay *relay = calloc(1, sizeof(*relay));
	int ret = relay ? s3_create(config, &relay->s3, err) : err_nomem(err);
	struct s3_roster *roster;

	if (ret) {
		free(relay);
		return ret;
	}
	http_lines_init(&relay->lines);
	relay->s3->connected = true;
	roster = &relay->s3->roster;
	for (unsigned i = 0; i < roster->endpoint_count; i++)
		roster->endpoints[i].accepted = true;
	s3_roster_start(roster, (struct s3_visitor){ visit, relay }, 0);
	*out = relay;
	return 0;
}

void s3_relay_close(struct s3_relay *relay)
{
	s3_roster_stop(&relay->s3->roster, FOREVER);
	http_lines_fini(&relay->lines);
	s3_close(relay->s3);
	free(relay);
}
