/* From a failed attempt to an errno, a message, and whether to try again. */
#include <stdio.h>
#include <string.h>

#include "client.h"
#include "transport/xml.h"

struct meaning {
	const char *code; /* the store's, or NULL to go by the status */
	long status;
	int error;
	enum s3_verdict verdict;
	const char *advice;
};

static const struct meaning meanings[] = {
	{ "InvalidAccessKeyId", 0, -EACCES, S3_FINAL, "check AWS_ACCESS_KEY_ID" },
	{ "SignatureDoesNotMatch", 0, -EACCES, S3_FINAL, "check AWS_SECRET_ACCESS_KEY" },
	{ "ExpiredToken", 0, -EACCES, S3_FINAL, "renew AWS_SESSION_TOKEN" },
	{ "RequestTimeTooSkewed", 0, -EIO, S3_FINAL, "check this host's clock" },
	{ "AuthorizationHeaderMalformed", 0, -EIO, S3_FINAL, "check region=" },
	{ "PermanentRedirect", 0, -EIO, S3_FINAL, "check region= and endpoint=" },
	{ "NoSuchBucket", 0, -EIO, S3_FINAL, "check the bucket's name" },
	{ "NoSuchKey", 0, -ENOENT, S3_FINAL, NULL },
	{ "NoSuchUpload", 0, -ENOENT, S3_FINAL, NULL },
	{ "PreconditionFailed", 0, -ESTALE, S3_FINAL, NULL },
	{ "EntityTooLarge", 0, -EFBIG, S3_FINAL, NULL },
	{ "KeyTooLongError", 0, -ENAMETOOLONG, S3_FINAL, NULL },
	{ "MetadataTooLarge", 0, -ENOSPC, S3_FINAL, NULL },
	{ "QuotaExceeded", 0, -EDQUOT, S3_FINAL, NULL },
	{ "NotImplemented", 0, -EIO, S3_FINAL, NULL }, /* even inside a 200 */
	{ "AccessDenied", 0, -EACCES, S3_FINAL, NULL },
	{ "RequestTimeout", 0, -ETIMEDOUT, S3_RETRY, NULL },
	{ "ConditionalRequestConflict", 0, -ESTALE, S3_RETRY, NULL },
	{ "BadDigest", 0, -EIO, S3_RETRY, NULL },
	{ "XAmzContentChecksumMismatch", 0, -EIO, S3_RETRY, NULL },
	{ NULL, 200, -EIO, S3_RETRY, NULL }, /* an <Error> after the status had gone */
	{ NULL, 401, -EACCES, S3_FINAL, NULL },
	{ NULL, 403, -EACCES, S3_FINAL, NULL },
	{ NULL, 404, -ENOENT, S3_FINAL, NULL },
	{ NULL, 408, -ETIMEDOUT, S3_RETRY, NULL },
	{ NULL, 412, -ESTALE, S3_FINAL, NULL },
	{ NULL, 416, -ESTALE, S3_FINAL, NULL }, /* our ranges fit the version that we know */
	{ NULL, 429, -EIO, S3_RETRY, NULL },
	{ NULL, 500, -EIO, S3_RETRY, NULL },
	{ NULL, 502, -EIO, S3_RETRY, NULL },
	{ NULL, 503, -EIO, S3_RETRY, NULL },
	{ NULL, 504, -EIO, S3_RETRY, NULL },
	{ NULL, 507, -ENOSPC, S3_FINAL, NULL },
};

struct complaint {
	char code[64];
	char message[200];
};

static int on_error_element(void *ctx, const char *path, char *text)
{
	struct complaint *complaint = ctx;

	if (strcmp(path, "Error/Code") == 0)
		snprintf(complaint->code, sizeof(complaint->code), "%s", text);
	else if (strcmp(path, "Error/Message") == 0)
		snprintf(complaint->message, sizeof(complaint->message), "%s", text);
	return 0;
}

static const struct meaning *meaning_of(const char *code, long status)
{
	static const struct meaning unknown = { .error = -EIO, .verdict = S3_FINAL };

	for (const struct meaning *m = meanings; m < meanings + ARRAY_SIZE(meanings); m++)
		if (m->code ? strcmp(m->code, code) == 0 : m->status == status)
			return m;
	return &unknown;
}

/* A server's message may quote the request, and with it either kind of token. */
static bool may_quote_secret(const struct s3_call *call)
{
	const char *session_token = call->s3->config.session_token;

	return call->with_token ||
	       (session_token && strstr(strbuf_str(&call->http.reply.body), session_token));
}

enum s3_verdict s3_read_error(struct s3_call *call)
{
	const struct http_reply *http = &call->http.reply;
	struct store_reply *reply = &call->req->reply;
	struct complaint complaint = { 0 };
	const struct meaning *meaning;
	struct strbuf text = { 0 };

	if (http->error) {
		reply->result = http->error;
		reply->err = http->err;
		return http->hopeless ? S3_FINAL : S3_RETRY;
	}
	/* The body is a courtesy: a HEAD has none, and a proxy may send HTML. */
	xml_parse(strbuf_str(&http->body), http->body.len, on_error_element, &complaint);
	meaning = meaning_of(complaint.code, http->status);
	strbuf_printf(&text, "HTTP %ld", http->status);
	if (*complaint.code)
		strbuf_printf(&text, " %s", complaint.code);
	if (*complaint.message && !may_quote_secret(call))
		strbuf_printf(&text, ": %s", complaint.message);
	if (meaning->advice)
		strbuf_printf(&text, " (%s)", meaning->advice);
	reply->result = err_set(&reply->err, meaning->error, "%s", strbuf_str(&text));
	if (call->req->op == STORE_LIST && reply->result == -ENOENT)
		reply->result = -EIO; /* an empty prefix is a success, so this is no answer */
	if (s3_copies(call->req) && meaning->verdict == S3_FINAL)
		reply->result = s3_copy_error(call, complaint.code, reply->result);
	if (call->trial && http->status == 501)
		reply->result = -EOPNOTSUPP;
	strbuf_free(&text);
	return meaning->verdict;
}
