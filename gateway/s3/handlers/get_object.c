#include "s3/handlers/get_object.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "s3/request/reply.h"
#include "transport/token.h"

static void add_object_headers(struct client_request *req, const struct object_reader *reader)
{
	const char *checksum_mode = request_header(req, CHECKSUM_HEADER_PREFIX "mode");
	const struct byte_range *range = &reader->body.range;
	struct fields *headers = &req->reply.headers;
	char date[DATE_SIZE];

	reply_etag(req, reader->info.etag);
	date_format(DATE_HTTP, reader->info.mtime, date);
	fields_add(headers, "Last-Modified", date);
	fields_add(headers, "Accept-Ranges", "bytes");
	if (!fields_get(&reader->headers, "content-type"))
		fields_add(headers, "Content-Type", CONTENT_TYPE_DEFAULT);
	for (size_t i = 0; i < reader->headers.count; i++)
		fields_add(headers, reader->headers.items[i].name, reader->headers.items[i].value);
	if (range->partial) {
		req->reply.status = 206;
		fields_addf(headers, "Content-Range", "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64,
			    range->first, range->first + range->len - 1, reader->info.size);
	}
	if (range->len == reader->info.size && checksum_mode &&
	    strcasecmp(checksum_mode, "ENABLED") == 0)
		reply_checksum(req, &reader->info.checksum);
}

static int open_object(struct client_request *req)
{
	const struct get_request get = {
		.name = req->name,
		.conditions = request_conditions(req),
		.range = request_header(req, "range"),
	};
	struct object_reader *object;
	int ret = req->storage->ops->get_object(req->storage, &get, &object, &req->error);

	if (ret)
		return ret;
	req->reply.content = &object->body;
	add_object_headers(req, object);
	return 0;
}

int op_head_object(struct client_request *req)
{
	return open_object(req);
}

static int fill_window(void *ctx, void *buf, size_t len)
{
	struct client_request *req = ctx;

	return req->reply.content->ops->read(req->reply.content, buf, len, &req->error);
}

/* Send the reply's content to the window, the range of the client's memory that its token names. */
static int write_to_window(struct client_request *req)
{
	struct body_reader *reader = req->reply.content;
	uint64_t len = reader->range.len;
	int ret;

	if (len > req->transfer.window->len)
		return s3_error_set(&req->error, S3_ERR_INVALID_REQUEST,
				    "%" PRIu64 " bytes do not fit the token's window of %" PRIu64,
				    len, req->transfer.window->len);
	ret = transfer_write(&req->transfer, len, fill_window, req);
	if (!ret)
		ret = reader->ops->verify(reader, &req->error);
	if (ret)
		return ret;
	reply_transferred(req, req->transfer.window, len);
	reader->ops->close(reader);
	req->reply.content = NULL;
	return 0;
}

int send_content_by_rdma(struct client_request *req)
{
	int ret;

	if (!req->token || req->reply.content->range.len == SIZE_UNKNOWN)
		return 0;
	ret = request_begin_transfer(req);
	if (ret == -EOPNOTSUPP) {
		s3_error_clear(&req->error); /* the token is declined, so the data goes by HTTP */
		fields_add(&req->reply.headers, WINDOW_RELEASED_HEADER, "true");
		return 0;
	}
	return ret ?: write_to_window(req);
}

int op_get_object(struct client_request *req)
{
	return open_object(req) ?: send_content_by_rdma(req);
}
