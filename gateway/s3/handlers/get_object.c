#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "s3/operations.h"
#include "s3/request/reply.h"

static void describe(struct client_request *req, const struct reader *reader)
{
	const char *checksum_mode = request_header(req, CHECKSUM_HEADER_PREFIX "mode");
	const struct byte_range *range = &reader->range;
	struct fields *headers = &req->reply.headers;
	char date[DATE_SIZE];

	reply_etag(req, reader->info.etag);
	date_format(DATE_HTTP, reader->info.mtime, date);
	fields_add(headers, "Last-Modified", date);
	fields_add(headers, "Accept-Ranges", "bytes");
	if (!fields_get(&reader->headers, "content-type"))
		fields_add(headers, "Content-Type", "application/octet-stream");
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

static int open_object(struct client_request *req, bool head)
{
	const struct get_request get = {
		.original = &req->original,
		.name = req->name,
		.conditions = request_conditions(req),
		.range = request_header(req, "range"),
		.head = head,
	};
	int ret = req->backend->ops->get(req->backend, &get, &req->reply.content, &req->error);

	if (!ret && !request_is_relayed(req))
		describe(req, req->reply.content);
	return ret;
}

int op_head_object(struct client_request *req)
{
	return open_object(req, true);
}

static int fill_window(void *ctx, void *buf, size_t len)
{
	struct client_request *req = ctx;

	return req->backend->ops->read(req->reply.content, buf, len, &req->error);
}

static int send_by_token(struct client_request *req)
{
	struct reader *reader = req->reply.content;
	uint64_t len = reader->range.len;
	int ret;

	if (len > req->transfer.window->len)
		return s3_error_set(&req->error, S3_ERR_INVALID_REQUEST,
				    "%" PRIu64 " bytes do not fit the token's window of %" PRIu64,
				    len, req->transfer.window->len);
	ret = transfer_write(&req->transfer, len, fill_window, req);
	if (!ret)
		ret = req->backend->ops->verify(reader, &req->error);
	if (ret)
		return ret;
	reply_transferred(req, req->transfer.window, len);
	req->backend->ops->end_read(reader);
	req->reply.content = NULL;
	return 0;
}

int op_get_object(struct client_request *req)
{
	int ret = open_object(req, false);

	if (ret || !req->token || req->reply.content->range.len == SIZE_UNKNOWN)
		return ret;
	ret = request_begin_transfer(req);
	if (ret == -EOPNOTSUPP) {
		s3_error_clear(&req->error); /* the data goes in the body */
		return 0;
	}
	return ret ?: send_by_token(req);
}
