#include "common.h"

#include <stdlib.h>
#include <string.h>

#include "transport/xml.h"

void s3_add_bucket(struct strbuf *path, const struct s3_call *call)
{
	strbuf_puts(path, "/");
	uri_encode(path, call->s3->config.bucket);
}

void s3_add_key(struct strbuf *path, const struct s3_call *call, const char *key)
{
	strbuf_puts(path, "/");
	uri_encode_path(path, call->s3->config.prefix);
	uri_encode_path(path, key);
}

void s3_add_conditions(struct s3_call *call)
{
	const char *quote = call->precondition.form == S3_FORM_UNQUOTED ? "" : "\"";

	if (call->precondition.form == S3_FORM_OMITTED)
		return;
	if (call->req->if_match)
		fields_addf(&call->attempt.headers, "if-match", "%s%s%s", quote,
			    call->req->if_match, quote);
	else if (call->req->if_absent)
		fields_add(&call->attempt.headers, "if-none-match", "*");
}

/* Every store takes Content-MD5. A host in FIPS mode has no MD5, and sends a CRC instead. */
void s3_add_checksummed_xml(struct s3_call *call)
{
	const struct strbuf *xml = &call->attempt.xml;
	char sum[CHECKSUM_TEXT_SIZE];

	fields_add(&call->attempt.headers, "content-type", "application/xml");
	if (checksum_text(CHECKSUM_MD5, strbuf_str(xml), xml->len, sum) == 0)
		fields_add(&call->attempt.headers, checksum_info(CHECKSUM_MD5)->header, sum);
	else if (checksum_text(CHECKSUM_CRC32, strbuf_str(xml), xml->len, sum) == 0)
		fields_add(&call->attempt.headers, checksum_info(CHECKSUM_CRC32)->header, sum);
	call->http.body = xml->data;
	call->http.body_len = xml->len;
}

const char *s3_reply_header(const struct s3_call *call, const char *name)
{
	const char *value = fields_get(&call->http.reply.headers, name);

	return value ? value : "";
}

int s3_bad_reply(struct s3_call *call, const char *what)
{
	return err_set(&call->req->reply.err, -EBADMSG, "the store's reply %s", what);
}

void s3_add_comparison(struct s3_call *call)
{
	if (call->req->compares && call->s3->store.renames)
		fields_add(&call->attempt.headers, COMPARE_HEADER, "true");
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

int s3_read_etag(struct s3_call *call, char out[STORE_ETAG_SIZE])
{
	return s3_copy_etag(s3_reply_header(call, "etag"), out)
		       ? s3_bad_reply(call, "has no usable ETag")
		       : 0;
}

int s3_read_empty(struct s3_call *call)
{
	return call->http.reply.body.len &&
			       skip_prefix(s3_reply_header(call, "content-type"), "text/html")
		       ? s3_bad_reply(call, "is a web page")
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

int s3_read_result(struct s3_call *call)
{
	const struct strbuf *body = &call->http.reply.body;
	struct store_req *req = call->req;
	int ret = xml_parse_reply(strbuf_str(body), body->len, on_result_element, &req->reply);

	if (ret ||
	    (req->op == STORE_UPLOAD_START ? !req->reply.upload_id : !*req->reply.object.etag))
		return s3_bad_reply(call, "is incomplete");
	return 0;
}
