/* A successful answer is believed only as far as it matches the question. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/parse.h"
#include "s3/client.h"
#include "transport/xml.h"

static const char *header(const struct s3_call *call, const char *name)
{
	const char *value = fields_get(&call->http.reply.headers, name);

	return value ? value : "";
}

/* The readers return 0, -EBADMSG for a fault that another attempt may not have, or an errno. */
static int garbled(struct s3_call *call, const char *what)
{
	return err_set(&call->req->reply.err, -EBADMSG, "the store's reply %s", what);
}

int s3_copy_etag(const char *text, char out[STORE_ETAG_SIZE])
{
	size_t len = strlen(text);

	if (len >= 2 && text[0] == '"' && text[len - 1] == '"') {
		text++;
		len -= 2;
	}
	if (!len || len >= STORE_ETAG_SIZE)
		return -EBADMSG;
	for (size_t i = 0; i < len; i++)
		if (text[i] < ' ' || text[i] > '~' || text[i] == '"')
			return -EBADMSG;
	memcpy(out, text, len);
	out[len] = '\0';
	return 0;
}

static int read_etag(struct s3_call *call, char out[STORE_ETAG_SIZE])
{
	return s3_copy_etag(header(call, "etag"), out) ? garbled(call, "has no usable ETag") : 0;
}

static int read_meta(struct s3_call *call)
{
	struct store_reply *reply = &call->req->reply;

	s3_learn_tag_counting(call->s3, &call->http.reply.headers);
	date_parse(DATE_HTTP, header(call, "last-modified"), &reply->object.mtime);
	return s3_read_meta(&call->http.reply.headers, &reply->meta) ? err_nomem(&reply->err) : 0;
}

static bool is_for_our_range(const struct s3_call *call)
{
	const struct store_req *req = call->req;
	const char *given = header(call, "content-range");
	char range[80];

	if (!*given)
		return req->data.len == req->size || call->moved_range;
	snprintf(range, sizeof(range), "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, req->offset,
		 req->offset + req->data.len - 1, req->size);
	return strcmp(given, range) == 0;
}

static int read_get(struct s3_call *call)
{
	struct store_req *req = call->req;
	int ret = read_etag(call, req->reply.object.etag);

	if (ret)
		return ret;
	if (req->if_match && strcmp(req->reply.object.etag, req->if_match) != 0)
		return err_set(&req->reply.err, -ESTALE, "the object has been replaced");
	if (!is_for_our_range(call))
		return garbled(call, "is for another range");
	if (call->http.reply.overflowed ||
	    (!call->moved_by_token && call->http.reply.sink_used != req->data.len))
		return garbled(call, "has the wrong length");
	return req->data.len == req->size ? read_meta(call) : 0;
}

static int read_head(struct s3_call *call)
{
	struct store_reply *reply = &call->req->reply;

	if (parse_u64(header(call, "content-length"), &reply->object.size) ||
	    reply->object.size > INT64_MAX)
		return garbled(call, "has no usable length");
	return read_etag(call, reply->object.etag) ?: read_meta(call);
}

static int read_list(struct s3_call *call)
{
	const struct strbuf *body = &call->http.reply.body;
	struct store_req *req = call->req;
	struct store_page *page = &req->reply.page;
	struct strbuf prefix = { 0 };
	int ret;

	strbuf_printf(&prefix, "%s%s", call->s3->config.prefix, req->key);
	ret = strbuf_error(&prefix);
	if (!ret)
		ret = s3_parse_listing(strbuf_str(body), body->len, prefix.data, page);
	strbuf_free(&prefix);
	if (ret == -ENOMEM)
		return err_nomem(&req->reply.err);
	if (ret)
		return garbled(call, "is not an S3 listing");
	ret = s3_follow_cursor(req->cursor, page, &req->reply.err);
	call->hurried |= ret == -EBADMSG;
	return ret;
}

static int check_echo(struct s3_call *call)
{
	const char *echo =
		*call->checksum ? header(call, checksum_info(s3_checksum(call->s3))->header) : "";

	if (*call->checksum)
		s3_note_checksum_echo(call, *echo);
	if (!*echo || strcmp(echo, call->checksum) == 0)
		return 0;
	call->req->reply.botched = true;
	return garbled(call, "has the checksum of other bytes");
}

static int read_put(struct s3_call *call)
{
	return check_echo(call) ?: read_etag(call, call->req->reply.object.etag);
}

static int read_upload_part(struct s3_call *call)
{
	struct store_part *part = &call->req->reply.part;

	memcpy(part->checksum, call->checksum, sizeof(part->checksum));
	return check_echo(call) ?: read_etag(call, part->etag);
}

static int read_empty(struct s3_call *call)
{
	return call->http.reply.body.len && skip_prefix(header(call, "content-type"), "text/html")
		       ? garbled(call, "is a web page")
		       : 0;
}

static int on_result_element(void *ctx, const char *path, char *text)
{
	struct store_reply *reply = ctx;

	if (strcmp(path, "CompleteMultipartUploadResult/ETag") == 0 ||
	    strcmp(path, "CopyObjectResult/ETag") == 0)
		return s3_copy_etag(text, reply->object.etag);
	if (strcmp(path, "InitiateMultipartUploadResult/UploadId") == 0 && *text &&
	    !reply->upload_id) {
		reply->upload_id = strdup(text);
		return reply->upload_id ? 0 : -ENOMEM;
	}
	return 0;
}

/* These can be answered 200, and still break off. */
static int read_result(struct s3_call *call)
{
	const struct strbuf *body = &call->http.reply.body;
	struct store_req *req = call->req;
	int ret = xml_parse_reply(strbuf_str(body), body->len, on_result_element, &req->reply);

	if (ret ||
	    (req->op == STORE_UPLOAD_START ? !req->reply.upload_id : !*req->reply.object.etag))
		return garbled(call, "is incomplete");
	return 0;
}

static int read_upload_start(struct s3_call *call)
{
	s3_note_checksum_echo(call, *header(call, "x-amz-checksum-algorithm"));
	s3_note_sent_tags_and_grants(call);
	return read_result(call);
}

static int (*const readers[STORE_OPS])(struct s3_call *call) = {
	[STORE_GET] = read_get,
	[STORE_HEAD] = read_head,
	[STORE_LIST] = read_list,
	[STORE_PUT] = read_put,
	[STORE_UPLOAD_START] = read_upload_start,
	[STORE_UPLOAD_PART] = read_upload_part,
	[STORE_UPLOAD_COPY] = s3_read_copy,
	[STORE_UPLOAD_FINISH] = read_result,
	[STORE_COPY] = read_result,
	[STORE_DELETE] = read_empty,
	[STORE_UPLOAD_ABORT] = read_empty,
	[STORE_GET_TAGS] = s3_read_tags,
	[STORE_PUT_TAGS] = read_empty,
	[STORE_GET_ACL] = s3_read_acl,
	[STORE_PUT_ACL] = read_empty,
	[STORE_GET_OWNERSHIP] = s3_read_ownership,
};

static enum s3_verdict conclude(struct s3_call *call, int ret)
{
	const struct strbuf *body = &call->http.reply.body;

	if (ret == -EBADMSG && body->len && xml_is_too_deep(body->data, body->len))
		ret = err_set(&call->req->reply.err, -EIO,
			      "the store's reply is nested too deeply");
	call->req->reply.result = ret == -EBADMSG ? -EIO : ret;
	return ret == -EBADMSG ? S3_RETRY : S3_FINAL;
}

enum s3_verdict s3_read_reply(struct s3_call *call)
{
	const struct http_reply *http = &call->http.reply;

	/* Too much is no broken connection: it may be another version, or all of this one. */
	call->hurried |= http->overflowed;
	if (!http->overflowed && (!http_succeeded(http) || s3_holds_error(http)))
		return s3_read_error(call);
	return conclude(call, readers[call->req->op](call));
}

enum checksum_kind s3_reply_checksum(const struct s3_call *call)
{
	static const enum checksum_kind fast[] = { CHECKSUM_CRC32C, CHECKSUM_CRC32,
						   CHECKSUM_CRC64NVME };

	if (!s3_gets_whole(call) || s3_checksum(call->s3) == CHECKSUM_NONE ||
	    strcmp(header(call, "x-amz-checksum-type"), "COMPOSITE") == 0)
		return CHECKSUM_NONE;
	for (size_t i = 0; i < ARRAY_SIZE(fast); i++) {
		const char *value = header(call, checksum_info(fast[i])->header);

		if (*value && !strchr(value, '-')) /* "-N" ends a checksum of N parts' checksums */
			return fast[i];
	}
	return CHECKSUM_NONE;
}

enum s3_verdict s3_verify_reply(struct s3_call *call)
{
	const struct fabric_window *data = &call->req->data;
	enum checksum_kind kind = s3_reply_checksum(call);
	char actual[CHECKSUM_TEXT_SIZE];

	call->bad_checksum = checksum_text(kind, data->addr, data->len, actual) ||
			     strcmp(actual, header(call, checksum_info(kind)->header)) != 0;
	return conclude(call,
			call->bad_checksum ? garbled(call, "does not match its checksum") : 0);
}
