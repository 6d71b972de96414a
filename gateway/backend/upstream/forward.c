/* One request and its answer, as a writer and a reader. */
#include <stdlib.h>
#include <string.h>

#include "backend/upstream/request_body.h"
#include "backend/upstream/upstream.h"
#include "base/log.h"
#include "s3/operations.h"

#define QUEUE_PATIENCE (2 * SEC)
#define QUIET_TIME (10 * SEC)

_Static_assert(S3_LENGTH_UNKNOWN == SIZE_UNKNOWN, "an answer's length serves as a range's");

struct exchange {
	struct writer writer;
	struct reader reader;
	unsigned users; /* of those two */
	struct upstream *upstream;
	const struct original *original;
	struct s3_relay_request request;
	struct fields headers;
	struct body body;
	uint64_t got;
};

static void exchange_put(struct exchange *exchange)
{
	if (--exchange->users)
		return;
	if (exchange->body.relay_call)
		s3_relay_call_destroy(exchange->body.relay_call);
	fair_semaphore_release(&exchange->upstream->semaphore, NULL);
	fields_free(&exchange->headers);
	free(exchange);
}

static int refuse_for_now(struct upstream *upstream, struct s3_error *error)
{
	if (clock_claim_turn(&upstream->quiet_until, QUIET_TIME))
		log_warn("answering 503: all %u of " UPSTREAM_REQUESTS_FLAG " are under way",
			 upstream->semaphore.capacity);
	return s3_error_set(error, S3_ERR_SLOW_DOWN, "the gateway is full");
}

static const char *payload_hash(const struct exchange *exchange)
{
	const char *given = fields_get(exchange->original->headers, PAYLOAD_HASH_HEADER);

	if (exchange->body.trailer)
		return CHUNKED_UNSIGNED_MODE;
	return skip_prefix(given, "STREAMING-") ? SIGV4_UNSIGNED_PAYLOAD : given;
}

/* A copy or a completion takes its time. And if we gave up on a DELETE, a repeat might pass it. */
static bool is_slow(const struct original *original)
{
	return strcmp(original->method, "POST") == 0 || strcmp(original->method, "DELETE") == 0 ||
	       fields_get(original->headers, COPY_SOURCE);
}

static void draft(struct exchange *exchange, const struct object_name *name)
{
	const struct original *original = exchange->original;

	headers_for_upstream(original->headers, &exchange->headers);
	exchange->request = (struct s3_relay_request){
		.method = original->method,
		.bucket = name->bucket,
		.key = name->key,
		.query = original->query,
		.headers = &exchange->headers,
		.payload_hash = payload_hash(exchange),
		.body_len = body_announce(&exchange->body, &exchange->headers),
		.slow = is_slow(original),
		.asker = original->socket,
	};
}

static int exchange_create(struct backend *be, const struct put_request *put, struct exchange **out,
			   struct s3_error *error)
{
	struct upstream *upstream = upstream_of(be);
	struct exchange *exchange = calloc(1, sizeof(*exchange));

	if (!exchange)
		return s3_error_nomem(error);
	if (!fair_semaphore_acquire(&upstream->semaphore, NULL, clock_now() + QUEUE_PATIENCE)) {
		free(exchange);
		return refuse_for_now(upstream, error);
	}
	exchange->users = 1;
	exchange->upstream = upstream;
	exchange->original = put->original;
	exchange->body.size = put->size;
	if (fields_get(put->original->headers, "x-amz-trailer"))
		exchange->body.trailer = put->sum_kind;
	draft(exchange, &put->name);
	if (!exchange->headers.failed)
		exchange->body.relay_call =
			s3_relay_call_create(upstream->relay, &exchange->request);
	if (!exchange->body.relay_call) {
		exchange_put(exchange);
		return s3_error_nomem(error);
	}
	*out = exchange;
	return 0;
}

static const struct s3_answer *take_answer(const struct exchange *exchange)
{
	const struct s3_answer *answer = s3_relay_call_answer(exchange->body.relay_call);
	struct reply *reply = exchange->original->reply;

	reply->status = answer->status;
	headers_for_client(answer->headers, &reply->headers);
	return answer;
}

static int pass_refusal_on(const struct exchange *exchange, const struct err *why,
			   struct s3_error *error)
{
	const struct s3_answer *answer = take_answer(exchange);
	struct reply *reply = exchange->original->reply;

	strbuf_add(&reply->document, strbuf_str(&answer->document), answer->document.len);
	if (reply->headers.failed || reply->document.failed)
		return s3_error_nomem(error);
	*error = (struct s3_error){ .status = answer->status, .message = *why, .relayed = true };
	s3_error_set_code(error, answer->code);
	return -EREMOTEIO;
}

/* @errnum is one of relay.h, or 0. */
static int explain(const struct exchange *exchange, int errnum, const struct err *why,
		   struct s3_error *error)
{
	switch (errnum) {
	case 0:
		return 0;
	case -EREMOTEIO:
		return pass_refusal_on(exchange, why, error);
	case -EKEYREJECTED:
		return s3_error_set(error, S3_ERR_ACCESS_DENIED,
				    "the upstream refuses the gateway's own signature: %s",
				    why->msg);
	case -EAGAIN:
		return s3_error_set(error, S3_ERR_SLOW_DOWN, "the gateway has had to sign anew");
	case -ECANCELED:
		return s3_error_set(error, S3_ERR_INCOMPLETE_BODY, "%s", why->msg);
	case -ENOMEM:
		return s3_error_nomem(error);
	default:
		return s3_error_set(error,
				    errnum == -ETIMEDOUT ? S3_ERR_UPSTREAM_SILENT
							 : S3_ERR_UPSTREAM_FAILED,
				    "the upstream: %s", why->msg);
	}
}

/* A client that has gone may have sent its successor, which this must not overtake. */
static int finish(struct exchange *exchange, const struct sum *sum, struct s3_error *error)
{
	struct err why = { "the client has hung up" };
	int ret = net_has_hung_up(exchange->original->socket)
			  ? -ECANCELED
			  : body_finish(&exchange->body, sum, &why);

	if (ret)
		return explain(exchange, ret, &why, error);
	exchange->reader.fd = -1;
	exchange->reader.range.len = take_answer(exchange)->length;
	return 0;
}

int upstream_get(struct backend *be, const struct get_request *get, struct reader **out,
		 struct s3_error *error)
{
	const struct put_request bare = { .name = get->name, .original = get->original };
	struct exchange *exchange;
	int ret = exchange_create(be, &bare, &exchange, error);

	if (ret)
		return ret;
	ret = finish(exchange, NULL, error);
	if (ret)
		exchange_put(exchange);
	else
		*out = &exchange->reader;
	return ret;
}

static ssize_t receive(struct reader *reader, void *buf, size_t room, size_t least,
		       struct s3_error *error)
{
	struct exchange *exchange = container_of(reader, struct exchange, reader);
	struct err why = { "its reply is too short" };
	ssize_t len = s3_relay_call_read(exchange->body.relay_call, buf, room, least, &why);

	if (len < 0)
		return err_negative(explain(exchange, len, &why, error));
	exchange->got += len;
	if ((size_t)len >= least)
		return len;
	if (reader->range.len != SIZE_UNKNOWN)
		return err_negative(explain(exchange, -EIO, &why, error));
	reader->range.len = exchange->got;
	return len;
}

int upstream_read(struct reader *reader, void *buf, size_t len, struct s3_error *error)
{
	ssize_t got = receive(reader, buf, len, len, error);

	return MIN(got, 0);
}

ssize_t upstream_read_some(struct reader *reader, void *buf, size_t room, struct s3_error *error)
{
	return receive(reader, buf, room, 1, error);
}

/* One reply of a store is of one version. */
int upstream_verify(struct reader *reader, struct s3_error *error)
{
	return 0;
}

void upstream_end_read(struct reader *reader)
{
	exchange_put(container_of(reader, struct exchange, reader));
}

int upstream_put(struct backend *be, const struct put_request *put, struct writer **out,
		 struct s3_error *error)
{
	struct exchange *exchange;
	int ret = exchange_create(be, put, &exchange, error);

	if (ret)
		return ret;
	*out = &exchange->writer;
	return 0;
}

int upstream_write(struct writer *writer, const void *data, size_t len, struct s3_error *error)
{
	struct exchange *exchange = container_of(writer, struct exchange, writer);
	struct err why;

	return explain(exchange, body_write(&exchange->body, data, len, &why), &why, error);
}

int upstream_commit(struct writer *writer, const struct sum *sum, struct object_info *out,
		    struct s3_error *error)
{
	struct exchange *exchange = container_of(writer, struct exchange, writer);
	int ret = finish(exchange, sum, error);

	if (!ret) {
		exchange->users++;
		exchange->original->reply->content = &exchange->reader;
	}
	return ret;
}

void upstream_end_write(struct writer *writer)
{
	exchange_put(container_of(writer, struct exchange, writer));
}
