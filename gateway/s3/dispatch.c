#include "s3/dispatch.h"

#include <string.h>

#include "s3/operations.h"
#include "s3/request/reply.h"

#define HEADERS_MAX 512
#define HEADER_BYTES_MAX (64 * KIB)
#define DOCUMENT_MAX (4 * MIB) /* enough for XML that lists 10,000 parts or 1,000 keys */

/*
 * Set @req->token if the request has an RDMA token, and check that a token is allowed in such a
 * request.
 */
static int find_token(struct client_request *req)
{
	const char *length = request_header(req, "content-length");

	for (size_t i = 0; i < req->headers.count; i++) {
		if (!is_token_header(req->headers.items[i].name))
			continue;
		if (req->token)
			return s3_error_set(&req->error, S3_ERR_INVALID_TOKEN,
					    "there are two tokens");
		req->token = &req->headers.items[i];
	}
	if (!req->token)
		return 0;
	if (!(req->operation->flags & OP_TAKES_TOKEN))
		return s3_error_set(&req->error, S3_ERR_INVALID_TOKEN, "%s takes no token",
				    req->operation->name);
	if ((length && strcmp(length, "0") != 0) || request_header(req, "transfer-encoding") ||
	    strcmp(request_header(req, PAYLOAD_HASH_HEADER), SIGV4_UNSIGNED_PAYLOAD) != 0)
		return s3_error_set(&req->error, S3_ERR_INVALID_TOKEN,
				    "a token goes with no body, and with " SIGV4_UNSIGNED_PAYLOAD);
	return 0;
}

static int check_headers(struct client_request *req)
{
	size_t bytes = 0;

	if (req->headers.count > HEADERS_MAX)
		return s3_error_set(&req->error, S3_ERR_HEADERS_TOO_LARGE,
				    "there are over %d headers", HEADERS_MAX);
	for (size_t i = 0; i < req->headers.count; i++)
		bytes += strlen(req->headers.items[i].name) + strlen(req->headers.items[i].value);
	if (bytes > HEADER_BYTES_MAX)
		return s3_error_set(&req->error, S3_ERR_HEADERS_TOO_LARGE,
				    "the headers are over 64 KiB");
	return 0;
}

static int check_document_size(struct client_request *req, uint64_t size)
{
	if (size <= DOCUMENT_MAX)
		return 0;
	return s3_error_set(&req->error, S3_ERR_ENTITY_TOO_LARGE, "the body of %s is over 4 MiB",
			    req->operation->name);
}

/* The sink for the decoded body. */
static int take_payload(void *ctx, const void *data, size_t len)
{
	struct client_request *req = ctx;
	int ret;

	if (req->writer)
		return req->writer->ops->write(req->writer, data, len, &req->error);
	ret = check_document_size(req, req->document.len + len);
	if (ret)
		return ret;
	strbuf_add(&req->document, data, len);
	return req->document.failed ? s3_error_nomem(&req->error) : 0;
}

static int begin(struct client_request *req)
{
	const struct signed_request signable = { req->method, req->path, &req->query,
						 &req->headers };
	int ret;

	if (req->headers.failed || req->query.failed)
		return s3_error_nomem(&req->error);
	req->payload = (struct payload){ .sink = take_payload, .ctx = req, .error = &req->error };
	ret = check_headers(req);
	if (!ret)
		ret = sigv4_verify_request(&signable, &req->service->keys, time(NULL),
					   &req->signature, &req->error);
	if (!ret)
		ret = request_check_name(req, &req->name);
	if (!ret)
		ret = operation_find(req);
	if (!ret)
		ret = find_token(req);
	if (!ret)
		ret = payload_start(&req->payload, &req->headers, &req->signature,
				    !(req->operation->flags & OP_CHECKSUM_IS_OF_OBJECT));
	if (!ret && req->handler.prepare)
		ret = req->handler.prepare(req);
	if (!ret && !req->writer && req->payload.size != SIZE_UNKNOWN)
		ret = check_document_size(req, req->payload.size);
	return ret;
}

void request_begin(struct client_request *req, const char *method, int socket)
{
	req->method = method;
	req->socket = socket;
	if (!req->error.status && begin(req))
		request_release_input(req);
}

void request_feed(struct client_request *req, const void *data, size_t len)
{
	if (!req->error.status && payload_feed(&req->payload, data, len))
		request_release_input(req);
}

static int feed_from_window(void *payload, const void *data, size_t len)
{
	return payload_feed(payload, data, len);
}

/* Fetch the data by RDMA if this is a PUT with a token, verify the body, and run the handler. */
static int finish(struct client_request *req)
{
	int ret = 0;

	if (req->transfer.window)
		ret = transfer_read(&req->transfer, feed_from_window, &req->payload);
	if (!ret)
		ret = payload_finish(&req->payload);
	if (!ret)
		ret = req->handler.run(req);
	if (!ret && (req->reply.headers.failed || req->reply.document.failed))
		ret = s3_error_nomem(&req->error);
	return ret;
}

void request_finish(struct client_request *req)
{
	req->reply.status = 200;
	if (req->error.status || finish(req))
		reply_error(req);
	request_release_input(req);
}
