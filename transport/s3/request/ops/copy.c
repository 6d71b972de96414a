#include "copy.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "common.h"
#include "metadata.h"
#include "transport/xml.h"

#define MD5_OF_NOTHING "d41d8cd98f00b204e9800998ecf8427e"

/*
 * AWS refuses to copy a range of an object that is smaller than this. We would mistake that refusal
 * for a lack of UploadPartCopy, so such a copy is not attempted.
 */
#define SMALLEST_SOURCE (5 * MIB)

int s3_check_part_copy(struct s3_call *call)
{
	struct store_req *req = call->req;

	if (call->s3->cannot_copy)
		return err_set(&req->reply.err, -EOPNOTSUPP, "the store does not copy parts");
	if (req->offset + req->data.len < SMALLEST_SOURCE)
		return err_set(&req->reply.err, -EOPNOTSUPP, "the object may be too small to copy");
	return 0;
}

/* Whether @key would name another object if it were decoded once too often. */
static bool changes_if_decoded(const char *key)
{
	const char *query = strchrnul(key, '?');

	return strchr(key, '%') || strchr(query, '+') || strstr(query, "?versionId=");
}

/*
 * Ceph 16 percent-decodes the source of UploadPartCopy twice, and so would copy from "aA" when
 * asked for "a%41". For such keys the first attempt encodes every byte twice. Other stores find no
 * object of that name, and are then asked again with the name encoded once.
 */
static bool encodes_source_twice(const struct s3_call *call)
{
	return call->req->op == STORE_UPLOAD_COPY &&
	       !(call->fallbacks & S3_FALLBACK_PLAIN_SOURCE) &&
	       (strpbrk(call->s3->config.prefix, "%?") || changes_if_decoded(call->req->source));
}

bool s3_retry_with_plain_source(struct s3_call *call)
{
	struct store_reply *reply = &call->req->reply;

	if (!reply->result || call->http.reply.error || !encodes_source_twice(call))
		return false;
	if (call->http.reply.status == 404) {
		call->fallbacks |= S3_FALLBACK_PLAIN_SOURCE;
		return true;
	}
	if (reply->result != -ESTALE)
		/*
		 * The store may still be Ceph, so the usual encoding is unsafe. Upload the bytes.
		 */
		reply->result = -EOPNOTSUPP;
	return false;
}

static void encode_twice(struct strbuf *out, const char *text)
{
	for (; *text; text++)
		strbuf_printf(out, "%%25%02X", (unsigned char)*text);
}

static void add_source(struct s3_call *call)
{
	struct strbuf source = { 0 };

	s3_add_bucket(&source, call);
	if (encodes_source_twice(call)) {
		strbuf_puts(&source, "/");
		encode_twice(&source, call->s3->config.prefix);
		encode_twice(&source, call->req->source);
	} else {
		s3_add_key(&source, call, call->req->source);
	}
	fields_add(&call->attempt.headers, "x-amz-copy-source", strbuf_str(&source));
	fields_addf(&call->attempt.headers, "x-amz-copy-source-if-match", "\"%s\"",
		    call->req->source_etag);
	call->attempt.headers.failed |= source.failed;
	strbuf_free(&source);
}

void s3_build_copy(struct s3_call *call, struct fields *query)
{
	s3_add_conditions(call);
	add_source(call);
	s3_write_meta(call);
	fields_add(&call->attempt.headers, "x-amz-metadata-directive", "REPLACE");
}

void s3_build_upload_copy(struct s3_call *call, struct fields *query)
{
	const struct store_req *req = call->req;

	fields_addf(query, "partNumber", "%u", req->part_index + 1);
	add_source(call);
	fields_addf(&call->attempt.headers, "x-amz-copy-source-range", "bytes=%" PRIu64 "-%" PRIu64,
		    req->offset, req->offset + req->data.len - 1);
}

/* Stop using UploadPartCopy for good. The caller has put the reason in the reply's message. */
static int give_up_copying(struct s3_call *call)
{
	if (!atomic_exchange(&call->s3->cannot_copy, true))
		log_warn("the store does not copy parts, so unchanged data will be sent again: %s",
			 call->req->reply.err.msg);
	return -EOPNOTSUPP;
}

static int take_checksum(struct s3_call *call, const char *algorithm, const char *text)
{
	enum checksum_kind kind = checksum_by_name(algorithm);
	uint8_t value[CHECKSUM_MAX];
	ssize_t size;

	if (!kind || kind != s3_checksum(call->s3) || !*text)
		return 0;
	size = base64_decode(text, strlen(text), value, sizeof(value));
	if (size != (ssize_t)checksum_info(kind)->size)
		return -EBADMSG;
	base64_encode(value, size, call->req->reply.part.checksum);
	return 0;
}

static int on_element(void *ctx, const char *path, char *text)
{
	const char *algorithm = skip_prefix(path, "CopyPartResult/Checksum");
	struct s3_call *call = ctx;

	if (algorithm)
		return take_checksum(call, algorithm, text);
	if (strcmp(path, "CopyPartResult/ETag") == 0)
		return s3_copy_etag(text, call->req->reply.part.etag);
	return 0;
}

/*
 * Whether the reply was meant to have no body, as when the store mistook the copy for an UploadPart
 * of no bytes. Only the headers distinguish such a reply from one whose body broke off before its
 * first byte.
 */
static bool has_no_body(const struct http_reply *http)
{
	return !http->body.len &&
	       (fields_get(&http->headers, "etag") || fields_get(&http->headers, "content-length"));
}

int s3_read_upload_copy(struct s3_call *call)
{
	const struct http_reply *http = &call->http.reply;
	struct store_reply *reply = &call->req->reply;
	int ret = 0;

	if (!has_no_body(http))
		ret = xml_parse_reply(strbuf_str(&http->body), http->body.len, on_element, call);
	if (!ret && *reply->part.etag && strcmp(reply->part.etag, MD5_OF_NOTHING) != 0)
		return 0;
	reply->part = (struct store_part){ 0 };
	if (ret)
		return err_set(&reply->err, -EBADMSG, "the store's reply is incomplete");
	err_format(&reply->err, "it ignored x-amz-copy-source");
	return give_up_copying(call);
}

/*
 * Whether the store will not make this copy. AccessDenied counts too, since a policy can forbid
 * copying and still allow uploads. If the policy forbids all writes, the upload that replaces the
 * copy will report the denial.
 */
static bool is_refusal(long status, const char *code, int error)
{
	if (error == -EACCES)
		return !*code || strcmp(code, "AccessDenied") == 0;
	return error == -EIO && (status == 400 || status == 405 || status == 411 || status == 501 ||
				 strcmp(code, "NotImplemented") == 0);
}

int s3_copy_error(struct s3_call *call, const char *code, int error)
{
	if (encodes_source_twice(call))
		return error;
	if (error == -ENOENT && strcmp(code, "NoSuchUpload") != 0)
		return -ESTALE; /* the source has gone */
	if (!is_refusal(call->http.reply.status, code, error))
		return error;
	/*
	 * The refusal of a CopyObject is not remembered. It may concern only that object, and
	 * trying again next time wastes only one request.
	 */
	return call->req->op == STORE_COPY ? -EOPNOTSUPP : give_up_copying(call);
}
