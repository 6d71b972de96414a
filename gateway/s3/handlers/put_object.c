#include "s3/handlers/put_object.h"

#include "base/parse.h"
#include "s3/request/reply.h"
#include "s3/request/stored_headers.h"
#include "transport/token.h"

/*
 * Read the offset at which the client expects this part to start in the finished object. The offset
 * is only a hint, so it is ignored if it is malformed, or larger than the earlier parts could add
 * up to.
 */
static void read_offset_hint(const struct client_request *req, struct put_request *put)
{
	const char *text = request_header(req, PART_OFFSET_HEADER);
	uint64_t offset;

	if (put->upload_id && text && !parse_u64(text, &offset) &&
	    offset <= (put->part - 1) * PUT_SIZE_MAX)
		put->offset_hint = (struct byte_range){ .first = offset, .len = put->size };
}

int prepare_body(struct client_request *req)
{
	if (req->token) {
		int ret = request_begin_transfer(req);

		if (ret)
			return ret;
		req->payload.size = req->transfer.window->len;
	} else if (req->payload.size == SIZE_UNKNOWN) {
		return s3_error_set(&req->error, S3_ERR_MISSING_LENGTH,
				    "the data's length is not given");
	}
	if (req->payload.size > PUT_SIZE_MAX)
		return s3_error_set(&req->error, S3_ERR_ENTITY_TOO_LARGE,
				    "one PUT takes at most 5 GiB");
	return 0;
}

static int start_writer(struct client_request *req, struct put_request *put)
{
	int ret = prepare_body(req);

	if (ret)
		return ret;
	put->name = req->name;
	put->size = req->payload.size;
	put->checksum_kind = payload_checksum(&req->payload)->kind;
	read_offset_hint(req, put);
	return req->storage->ops->begin_put(req->storage, put, &req->writer, &req->error);
}

int op_prepare_put_object(struct client_request *req)
{
	struct put_request put = { .headers = &req->stored_headers,
				   .conditions = request_conditions(req) };

	return request_collect_stored_headers(req) ?: start_writer(req, &put);
}

int op_prepare_upload_part(struct client_request *req)
{
	struct put_request put = { .upload_id = request_param(req, "uploadId") };

	return request_part_number(req, &put.part) ?: start_writer(req, &put);
}

int op_commit_put(struct client_request *req)
{
	const struct checksum_value *checksum = payload_checksum(&req->payload);
	struct object_info info;
	int ret = req->storage->ops->commit_put(req->writer, checksum, &info, &req->error);

	if (ret)
		return ret;
	reply_etag(req, info.etag);
	reply_checksum(req, checksum);
	if (req->transfer.window)
		reply_transferred(req, req->transfer.window, req->transfer.window->len);
	return 0;
}
