#include "object.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/parse.h"
#include "checksums.h"
#include "common.h"
#include "metadata.h"
#include "tags_acls.h"

void s3_build_get(struct s3_call *call, struct fields *query)
{
	const struct store_req *req = call->req;

	s3_add_conditions(call);
	if (!s3_gets_whole(call))
		fields_addf(&call->attempt.headers, "range", "bytes=%" PRIu64 "-%" PRIu64,
			    req->offset, req->offset + req->data.len - 1);
	else if (s3_checksum(call->s3) != CHECKSUM_NONE)
		fields_add(&call->attempt.headers, "x-amz-checksum-mode", "ENABLED");
	/* Accept the data in the body even with a token, since the server may decline the token. */
	call->http.sink = req->data.addr;
	call->http.sink_len = req->data.len;
}

static int read_meta(struct s3_call *call)
{
	struct store_reply *reply = &call->req->reply;

	s3_learn_tag_counting(call->s3, &call->http.reply.headers);
	date_parse(DATE_HTTP, s3_reply_header(call, "last-modified"), &reply->object.mtime);
	return s3_read_meta(&call->http.reply.headers, &reply->meta) ? err_nomem(&reply->err) : 0;
}

/*
 * A reply without Content-Range is accepted only for the whole object, or if the server's RDMA
 * reply header has confirmed the range with status 206.
 */
static bool is_for_our_range(const struct s3_call *call)
{
	const struct store_req *req = call->req;
	const char *given = s3_reply_header(call, "content-range");
	char range[80];

	if (!*given)
		return req->data.len == req->size || call->attempt.token == S3_TOKEN_USED_FOR_RANGE;
	snprintf(range, sizeof(range), "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, req->offset,
		 req->offset + req->data.len - 1, req->size);
	return strcmp(given, range) == 0;
}

/* From here on, a GET of any version is treated as one that has asked for just this object. */
static int adopt_length(struct s3_call *call)
{
	struct store_req *req = call->req;
	uint64_t len;

	if (parse_u64(s3_reply_header(call, "content-length"), &len))
		return err_set(&req->reply.err, -EOPNOTSUPP, "the store's reply has no length");
	if (len > req->data.len)
		return err_set(&req->reply.err, -EFBIG, "the object is too large to fetch whole");
	req->reply.object.size = req->size = req->data.len = len;
	return 0;
}

int s3_read_get(struct s3_call *call)
{
	struct store_req *req = call->req;
	int ret = s3_read_etag(call, req->reply.object.etag);

	if (!ret && req->any_version)
		ret = adopt_length(call);
	if (ret)
		return ret;
	if (req->if_match && strcmp(req->reply.object.etag, req->if_match) != 0)
		return err_set(&req->reply.err, -ESTALE, "the object has been replaced");
	if (!is_for_our_range(call))
		return s3_bad_reply(call, "is for another range");
	if (call->http.reply.overflowed ||
	    (!s3_moved_by_token(call) && call->http.reply.sink_used != req->data.len))
		return s3_bad_reply(call, "has the wrong length");
	return req->data.len == req->size ? read_meta(call) : 0;
}

int s3_read_head(struct s3_call *call)
{
	struct store_reply *reply = &call->req->reply;

	if (parse_u64(s3_reply_header(call, "content-length"), &reply->object.size) ||
	    reply->object.size > INT64_MAX)
		return s3_bad_reply(call, "has no usable length");
	return s3_read_etag(call, reply->object.etag) ?: read_meta(call);
}

void s3_add_payload(struct s3_call *call)
{
	if (*call->checksum)
		fields_add(&call->attempt.headers, checksum_info(s3_checksum(call->s3))->header,
			   call->checksum);
	if (*call->md5 && s3_wants_md5(call))
		fields_add(&call->attempt.headers, checksum_info(CHECKSUM_MD5)->header, call->md5);
	if (!s3_has_token(call)) {
		call->http.body = call->req->data.addr;
		call->http.body_len = call->req->data.len;
		call->http.body_fd = call->req->fd;
		call->http.body_offset = call->req->offset;
	}
}

void s3_build_put(struct s3_call *call, struct fields *query)
{
	s3_add_conditions(call);
	s3_write_meta(call);
	s3_add_payload(call);
}

int s3_read_put(struct s3_call *call)
{
	return s3_check_checksum_echo(call) ?: s3_read_etag(call, call->req->reply.object.etag);
}

void s3_build_delete(struct s3_call *call, struct fields *query)
{
	s3_add_conditions(call);
}
