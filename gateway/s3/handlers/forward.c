#include "s3/handlers/forward.h"

#include <string.h>

#include "s3/handlers/get_object.h"
#include "s3/handlers/put_object.h"
#include "s3/request/reply.h"

static int begin_forwarding(struct client_request *req, uint64_t body_size,
			    enum checksum_kind checksum_kind, struct body_writer **out)
{
	struct proxy *proxy = req->service->proxy;
	const struct proxy_request request = {
		.method = req->method,
		.name = req->name,
		.query = &req->query,
		.headers = &req->headers,
		.body_size = body_size,
		.checksum_kind = checksum_kind,
		.client_socket = req->socket,
		.reply = &req->reply,
	};

	return proxy->ops->begin(proxy, &request, out, &req->error);
}

static int run_get(struct client_request *req)
{
	struct body_writer *no_body;
	int ret = begin_forwarding(req, 0, CHECKSUM_NONE, &no_body);

	if (ret)
		return ret;
	ret = req->service->proxy->ops->finish(no_body, NULL, &req->error);
	no_body->ops->close(no_body);
	return ret ?: send_content_by_rdma(req);
}

static int prepare_with_body(struct client_request *req)
{
	int ret = prepare_body(req);

	return ret
		       ?: begin_forwarding(req, req->payload.size,
					   payload_checksum(&req->payload)->kind, &req->writer);
}

static int prepare_part(struct client_request *req)
{
	unsigned number;

	return request_part_number(req, &number) ?: prepare_with_body(req);
}

static int prepare_other(struct client_request *req)
{
	struct payload *payload = &req->payload;

	/* In HTTP, a request with neither a length nor a transfer encoding has an empty body. */
	if (!request_header(req, "transfer-encoding") && !payload->is_chunked &&
	    payload->size == SIZE_UNKNOWN)
		payload->size = 0;
	if ((payload->size || payload->is_chunked) && strcmp(req->method, "PUT") != 0 &&
	    strcmp(req->method, "POST") != 0)
		return s3_error_set(&req->error, S3_ERR_INVALID_REQUEST, "a %s has no body",
				    req->method);
	return prepare_with_body(req);
}

static int finish_forwarding(struct client_request *req)
{
	int ret = req->service->proxy->ops->finish(req->writer, payload_checksum(&req->payload),
						   &req->error);

	if (!ret && req->transfer.window)
		reply_transferred(req, req->transfer.window, req->transfer.window->len);
	return ret;
}

const struct request_handler forward_get_object = { NULL, run_get };
const struct request_handler forward_put_object = { prepare_with_body, finish_forwarding };
const struct request_handler forward_upload_part = { prepare_part, finish_forwarding };
const struct request_handler forward_other = { prepare_other, finish_forwarding };
