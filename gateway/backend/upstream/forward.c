#include "backend/upstream/forward.h"

#include <stdlib.h>
#include <string.h>

#include "backend/upstream/header_filter.h"
#include "backend/upstream/request_body.h"
#include "backend/upstream/upstream.h"
#include "backend/upstream/upstream_backend.h"
#include "base/log.h"
#include "transport/sigv4.h"

#define QUEUE_TIMEOUT (2 * SEC)
#define QUIET_TIME (10 * SEC)

_Static_assert(S3_LENGTH_UNKNOWN == SIZE_UNKNOWN, "a reply's length is used as a range's length");

/* The client's body is written to @writer, and the store's body is read from @reader. */
struct forwarded_request {
	struct body_writer writer;
	struct body_reader reader;
	unsigned refs; /* one for each of the writer and the reader, while it is open */
	struct upstream *upstream;
	struct proxy_request original;

	/* The request as it goes upstream. */
	struct s3_relay_request request;
	struct fields headers;
	struct upstream_body body;

	uint64_t bytes_read; /* of the store's reply */
};

static void forward_unref(struct forwarded_request *forward)
{
	if (--forward->refs)
		return;
	if (forward->body.relay_call)
		s3_relay_call_destroy(forward->body.relay_call);
	fair_semaphore_release(&forward->upstream->semaphore, NULL);
	fields_free(&forward->headers);
	free(forward);
}

static int reply_busy(struct upstream *upstream, struct s3_error *error)
{
	if (clock_rate_limit(&upstream->quiet_until, QUIET_TIME))
		log_warn("answering 503: all %u of " UPSTREAM_REQUESTS_FLAG " are under way",
			 upstream->semaphore.capacity);
	return s3_error_set(error, S3_ERR_SLOW_DOWN, "the gateway is full");
}

/*
 * The x-amz-content-sha256 to send upstream. A body that came in signed chunks is sent unsigned.
 * The chunks' signatures are derived from the client's signature of the request, which the gateway
 * replaces with its own.
 */
static const char *payload_hash(const struct forwarded_request *forward)
{
	const char *given = fields_get(forward->original.headers, PAYLOAD_HASH_HEADER);

	if (forward->body.trailer)
		return CHUNKED_UNSIGNED_MODE;
	return skip_prefix(given, "STREAMING-") ? SIGV4_UNSIGNED_PAYLOAD : given;
}

/*
 * Whether to allow the store much longer to reply. A copy or a CompleteMultipartUpload (a POST) can
 * take a long time. A DELETE gets the longer timeout for another reason. If we gave up on it, the
 * client might retry it and then write the key again, and the first DELETE could still take effect
 * and remove the new object.
 */
static bool is_slow(const struct proxy_request *original)
{
	return strcmp(original->method, "POST") == 0 || strcmp(original->method, "DELETE") == 0 ||
	       fields_get(original->headers, COPY_SOURCE);
}

static void build_request(struct forwarded_request *forward)
{
	const struct proxy_request *original = &forward->original;

	headers_for_upstream(original->headers, &forward->headers);
	forward->request = (struct s3_relay_request){
		.method = original->method,
		.bucket = original->name.bucket,
		.key = original->name.key,
		.query = original->query,
		.headers = &forward->headers,
		.payload_hash = payload_hash(forward),
		.body_len = upstream_body_add_headers(&forward->body, &forward->headers),
		.slow = is_slow(original),
		.asker = original->client_socket,
	};
}

static const struct s3_relay_answer *
copy_status_and_headers(const struct forwarded_request *forward)
{
	const struct s3_relay_answer *answer = s3_relay_call_answer(forward->body.relay_call);
	struct client_reply *reply = forward->original.reply;

	reply->status = answer->status;
	headers_for_client(answer->headers, &reply->headers);
	return answer;
}

static int forward_upstream_error(const struct forwarded_request *forward, const struct err *why,
				  struct s3_error *error)
{
	const struct s3_relay_answer *answer = copy_status_and_headers(forward);
	struct client_reply *reply = forward->original.reply;

	strbuf_add(&reply->document, strbuf_str(&answer->document), answer->document.len);
	if (reply->headers.failed || reply->document.failed)
		return s3_error_nomem(error);
	*error = (struct s3_error){ .status = answer->status,
				    .message = *why,
				    .from_upstream = true };
	s3_error_set_code(error, answer->code);
	return -EREMOTEIO;
}

/* Set @error for @errnum, which is 0 or one of the errors that transport/relay.h lists. */
static int translate_error(const struct forwarded_request *forward, int errnum,
			   const struct err *why, struct s3_error *error)
{
	switch (errnum) {
	case 0:
		return 0;
	case -EREMOTEIO:
		return forward_upstream_error(forward, why, error);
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

/*
 * Read between @least and @room bytes of the store's reply. Getting fewer than @least means that
 * the reply has ended. That is an error if the store announced the reply's length. If it did not,
 * the length is now known, and is recorded for the access log.
 */
static ssize_t receive(struct body_reader *reader, void *buf, size_t room, size_t least,
		       struct s3_error *error)
{
	struct forwarded_request *forward = container_of(reader, struct forwarded_request, reader);
	struct err why = { "its reply is too short" };
	ssize_t len = s3_relay_call_read(forward->body.relay_call, buf, room, least, &why);

	if (len < 0)
		return err_negative(translate_error(forward, len, &why, error));
	forward->bytes_read += len;
	if ((size_t)len >= least)
		return len;
	if (reader->range.len != SIZE_UNKNOWN)
		return err_negative(translate_error(forward, -EIO, &why, error));
	reader->range.len = forward->bytes_read;
	return len;
}

static int upstream_read(struct body_reader *reader, void *buf, size_t len, struct s3_error *error)
{
	ssize_t bytes_read = receive(reader, buf, len, len, error);

	return MIN(bytes_read, 0);
}

static ssize_t upstream_read_some(struct body_reader *reader, void *buf, size_t room,
				  struct s3_error *error)
{
	return receive(reader, buf, room, 1, error);
}

/* A single reply from the store always comes from a single version of the object. */
static int upstream_verify(struct body_reader *reader, struct s3_error *error)
{
	return 0;
}

static void upstream_close_reader(struct body_reader *reader)
{
	forward_unref(container_of(reader, struct forwarded_request, reader));
}

static int upstream_write(struct body_writer *writer, const void *data, size_t len,
			  struct s3_error *error)
{
	struct forwarded_request *forward = container_of(writer, struct forwarded_request, writer);
	struct err why;

	return translate_error(forward, upstream_body_write(&forward->body, data, len, &why), &why,
			       error);
}

static void upstream_close_writer(struct body_writer *writer)
{
	forward_unref(container_of(writer, struct forwarded_request, writer));
}

static const struct body_reader_ops upstream_reader_ops = {
	.read = upstream_read,
	.read_some = upstream_read_some,
	.verify = upstream_verify,
	.close = upstream_close_reader,
};

static const struct body_writer_ops upstream_writer_ops = {
	.write = upstream_write,
	.close = upstream_close_writer,
};

int upstream_begin(struct proxy *proxy, const struct proxy_request *request,
		   struct body_writer **out, struct s3_error *error)
{
	struct upstream *upstream = upstream_of(proxy);
	struct forwarded_request *forward = calloc(1, sizeof(*forward));

	if (!forward)
		return s3_error_nomem(error);
	if (!fair_semaphore_acquire(&upstream->semaphore, NULL, clock_now() + QUEUE_TIMEOUT)) {
		free(forward);
		return reply_busy(upstream, error);
	}
	forward->writer.ops = &upstream_writer_ops;
	forward->refs = 1;
	forward->upstream = upstream;
	forward->original = *request;
	forward->body.size = request->body_size;
	if (fields_get(request->headers, "x-amz-trailer"))
		forward->body.trailer = request->checksum_kind;
	build_request(forward);
	if (!forward->headers.failed)
		forward->body.relay_call = s3_relay_call_create(upstream->relay, &forward->request);
	if (!forward->body.relay_call) {
		forward_unref(forward);
		return s3_error_nomem(error);
	}
	*out = &forward->writer;
	return 0;
}

/*
 * The request is abandoned if its client has hung up. That client may already have sent a newer
 * request for the same key, which this older request must not overwrite by finishing later.
 */
int upstream_finish(struct body_writer *writer, const struct checksum_value *checksum,
		    struct s3_error *error)
{
	struct forwarded_request *forward = container_of(writer, struct forwarded_request, writer);
	struct err why = { "the client has hung up" };
	int ret = net_has_hung_up(forward->original.client_socket)
			  ? -ECANCELED
			  : upstream_body_finish(&forward->body, checksum, &why);

	if (ret)
		return translate_error(forward, ret, &why, error);
	forward->reader = (struct body_reader){ .ops = &upstream_reader_ops, .fd = -1 };
	forward->reader.range.len = copy_status_and_headers(forward)->length;
	forward->refs++;
	forward->original.reply->content = &forward->reader;
	return 0;
}
