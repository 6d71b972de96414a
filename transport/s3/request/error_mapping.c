#include "error_mapping.h"

#include <stdio.h>
#include <string.h>

#include "http/error_advice.h"
#include "s3/request/ops/copy.h"
#include "s3/request/ops/delete_many.h"
#include "s3/request/ops/tags_acls.h"
#include "transport/xml.h"

struct error_mapping {
	const char *code; /* an S3 error code, or NULL to match by @status */
	long status;
	int error;
	enum s3_verdict verdict;
	const char *advice;
};

/* The first row that matches applies, so error codes come before bare statuses. */
static const struct error_mapping mappings[] = {
	{ "RequestTimeTooSkewed", 0, -EIO, S3_FINAL, "check this host's clock" },
	{ "AuthorizationHeaderMalformed", 0, -EIO, S3_FINAL, "check region=" },
	{ "PermanentRedirect", 0, -EIO, S3_FINAL, "check region= and endpoint=" },
	{ "NoSuchBucket", 0, -EIO, S3_FINAL, "check the bucket's name" },
	{ "InvalidStorageClass", 0, -EIO, S3_FINAL, "check storage_class=" },
	{ "NoSuchKey", 0, -ENOENT, S3_FINAL, NULL },
	{ "NoSuchUpload", 0, -ENOENT, S3_FINAL, NULL },
	{ "NoSuchVersion", 0, -ENOENT, S3_FINAL, NULL },
	{ "PreconditionFailed", 0, -ESTALE, S3_FINAL, NULL },
	{ "EntityTooLarge", 0, -EFBIG, S3_FINAL, NULL },
	{ "KeyTooLongError", 0, -ENAMETOOLONG, S3_FINAL, NULL },
	{ "MetadataTooLarge", 0, -ENOSPC, S3_FINAL, NULL },
	{ "QuotaExceeded", 0, -EDQUOT, S3_FINAL, NULL },
	{ "XMinioAdminBucketQuotaExceeded", 0, -EDQUOT, S3_FINAL, NULL },
	{ "NotImplemented", 0, -EIO, S3_FINAL, NULL }, /* even if the status is 200 */
	{ "AccessDenied", 0, -EACCES, S3_FINAL, NULL },
	{ "RequestTimeout", 0, -ETIMEDOUT, S3_RETRY, NULL },
	{ "ConditionalRequestConflict", 0, -ESTALE, S3_RETRY, NULL },
	{ "OperationAborted", 0, -EIO, S3_RETRY, NULL },
	{ "IncompleteBody", 0, -EIO, S3_RETRY, NULL },
	{ "SlowDown", 0, -EIO, S3_RETRY, NULL },
	{ "BadDigest", 0, -EIO, S3_RETRY, NULL },
	{ "XAmzContentChecksumMismatch", 0, -EIO, S3_RETRY, NULL },
	{ NULL, 200, -EIO, S3_RETRY, NULL }, /* an <Error> document after status 200 was sent */
	{ NULL, 401, -EACCES, S3_FINAL, NULL },
	{ NULL, 403, -EACCES, S3_FINAL, NULL },
	{ NULL, 408, -ETIMEDOUT, S3_RETRY, NULL },
	{ NULL, 412, -ESTALE, S3_FINAL, NULL },
	/* We ask only for valid ranges, so a 416 means that the object has shrunk. */
	{ NULL, 416, -ESTALE, S3_FINAL, NULL },
	{ NULL, 429, -EIO, S3_RETRY, NULL },
	{ NULL, 500, -EIO, S3_RETRY, NULL },
	{ NULL, 502, -EIO, S3_RETRY, NULL },
	{ NULL, 503, -EIO, S3_RETRY, NULL },
	{ NULL, 504, -EIO, S3_RETRY, NULL },
	{ NULL, 507, -ENOSPC, S3_FINAL, NULL },
};

/* The fields of an <Error> document. */
struct s3_error_body {
	const char *secret; /* the session token, or NULL */
	char code[S3_CODE_SIZE];
	char message[200];
	/* One byte extra, so that a truncated name is still too long to pass as a region. */
	char region[S3_REGION_SIZE + 1];
};

/*
 * Copy @text unless it contains the session token, which must stay out of messages.
 * may_quote_secret() searches the raw body too, but would miss a token that is written with XML
 * character references.
 */
static void quote(const struct s3_error_body *body, const char *text, char *out, size_t room)
{
	if (!body->secret || !strstr(text, body->secret))
		snprintf(out, room, "%s", text);
}

static int on_error_element(void *ctx, const char *path, char *text)
{
	struct s3_error_body *body = ctx;

	if (strcmp(path, "Error/Code") == 0)
		quote(body, text, body->code, sizeof(body->code));
	else if (strcmp(path, "Error/Message") == 0)
		quote(body, text, body->message, sizeof(body->message));
	else if (strcmp(path, "Error/Region") == 0)
		snprintf(body->region, sizeof(body->region), "%s", text);
	return 0;
}

/* End the parse at the first element that closes, with -EREMOTEIO if the root is <Error>. */
static int stop_in_root(void *ctx, const char *path, char *text)
{
	return strcmp(path, "Error") == 0 || skip_prefix(path, "Error/") ? -EREMOTEIO : -ECANCELED;
}

bool s3_holds_error(const struct http_reply *http)
{
	return http->body.len &&
	       xml_parse_reply(http->body.data, http->body.len, stop_in_root, NULL) == -EREMOTEIO;
}

/* All fields may stay empty: the reply to a HEAD has no body, and a proxy may send HTML. */
static void read_error_body(const struct s3_call *call, struct s3_error_body *out)
{
	const struct http_reply *http = &call->http.reply;
	const char *code = fields_get(&http->headers, ERROR_CODE_HEADER)
				   ?: fields_get(&http->headers, "x-minio-error-code");

	*out = (struct s3_error_body){ .secret = call->attempt.keys ? call->attempt.keys->token
								    : NULL };
	quote(out, code ?: "", out->code, sizeof(out->code));
	xml_parse_reply(strbuf_str(&http->body), http->body.len, on_error_element, out);
}

void s3_error_code(const struct s3_call *call, char out[S3_CODE_SIZE])
{
	struct s3_error_body body;

	read_error_body(call, &body);
	memcpy(out, body.code, S3_CODE_SIZE);
}

/*
 * Whether a 404 without an error code comes from the store, and so means that the key is absent.
 * Such a 404 could also come from a proxy that has lost its route to the store.
 */
static bool is_from_store(const struct s3_call *call)
{
	const struct fields *headers = &call->http.reply.headers;
	const char *type = fields_get(headers, "content-type") ?: "";

	if (call->req->op != STORE_HEAD)
		return false;
	if (fields_get(headers, "x-amz-request-id") || strstr(type, "/xml"))
		return true;
	return !call->s3->gives_request_ids && !skip_prefix(type, "text/");
}

/*
 * Whether "not found" is a sensible answer to @req. Listing an empty prefix succeeds, and a write
 * without If-Match needs no existing object.
 */
static bool can_be_absent(const struct store_req *req)
{
	return req->op != STORE_LIST && req->op != STORE_UPLOAD_START &&
	       (req->op != STORE_PUT || req->if_match);
}

static const struct error_mapping *mapping_of(const struct s3_call *call, const char *code)
{
	static const struct error_mapping unknown = { .error = -EIO, .verdict = S3_FINAL };
	static const struct error_mapping absent = { .error = -ENOENT, .verdict = S3_FINAL };
	static const struct error_mapping bad_keys = { .error = -EACCES, .verdict = S3_FINAL };
	static const struct error_mapping stray = { .error = -EIO,
						    .verdict = S3_RETRY,
						    .advice = "not an S3 store's answer" };
	long status = call->http.reply.status;

	if (aws_blame_of(code))
		return &bad_keys;
	if (status == 404 && !*code)
		return is_from_store(call) ? &absent : &stray;
	for (const struct error_mapping *m = mappings; m < mappings + ARRAY_SIZE(mappings); m++)
		if (m->code ? strcmp(m->code, code) == 0 : m->status == status)
			return m;
	return &unknown;
}

/* A server's message may quote the request, and so reveal its RDMA token or session token. */
static bool may_quote_secret(const struct s3_call *call, const char *session_token)
{
	return s3_has_token(call) ||
	       (session_token && strstr(strbuf_str(&call->http.reply.body), session_token));
}

static void advise_on_keys(const struct s3_call *call, const char *code, struct strbuf *out)
{
	const struct aws_source *source = call->s3->config.credentials;
	struct aws_provider_status status = aws_provider_status(call->s3->provider);
	bool denied = strcmp(code, "AccessDenied") == 0;
	enum aws_blame blame = aws_blame_of(code);

	if (blame && *status.trouble.msg)
		strbuf_puts(out, status.trouble.msg);
	else if (blame || (denied && !call->attempt.keys))
		aws_advise(source, blame, out);
	else if (denied && !call->s3->connected)
		strbuf_printf(out, "allow s3:ListBucket for the keys from %s%s", source->name,
			      call->s3->config.requester_pays ? "" : ", or try requester_pays");
}

/*
 * Append advice for the user. @usual is the advice from mappings[], or NULL. Advice to check the
 * endpoint settings is given only while mounting. Once the settings have worked, they are not the
 * cause.
 */
static void advise(const struct s3_call *call, const char *code, const char *usual,
		   struct strbuf *out)
{
	const struct http_reply *http = &call->http.reply;
	const struct s3 *s3 = call->s3;

	if (!s3->connected && http_advise(http, s3_endpoint_setting(&s3->config), out)) {
		if (call->attempt.server->endpoint->virtual_host &&
		    s3->config.addressing == AWS_ADDRESSING_VIRTUAL)
			strbuf_puts(out, "; or try addressing=path");
		return;
	}
	if (usual)
		strbuf_puts(out, usual);
	else
		advise_on_keys(call, code, out);
}

/* Set the reply's message, in the form "HTTP 403 Code: message (advice)". */
static void describe(struct s3_call *call, const struct s3_error_body *body, const char *usual)
{
	const struct http_reply *http = &call->http.reply;
	struct strbuf text = { 0 }, advice = { 0 };

	if (http->error)
		strbuf_puts(&text, http->err.msg);
	else
		strbuf_printf(&text, "HTTP %ld", http->status);
	if (*body->code)
		strbuf_printf(&text, " %s", body->code);
	if (*body->message && !may_quote_secret(call, body->secret))
		strbuf_printf(&text, ": %s", body->message);
	advise(call, body->code, usual, &advice);
	if (advice.len)
		strbuf_printf(&text, " (%s)", advice.data);
	err_format(&call->req->reply.err, "%s", strbuf_str(&text));
	strbuf_free(&advice);
	strbuf_free(&text);
}

/* Return: flags of enum s3_fault. */
static unsigned faults_of(const struct http_reply *http, const char *code,
			  const struct error_mapping *mapping)
{
	bool not_from_store = http->status == 404 && !*code && mapping->verdict == S3_RETRY;
	unsigned faults = 0;

	if (mapping->error == -EACCES || strcmp(code, "NoSuchBucket") == 0 ||
	    http->status / 100 == 3 || not_from_store)
		faults |= S3_FAULT_DENIED;
	if (http->status == 501 || strcmp(code, "NotImplemented") == 0)
		faults |= S3_FAULT_NOT_IMPLEMENTED;
	return faults;
}

/*
 * Adjust @error for a probe of conditional writes. Such a probe is never repeated after -EOPNOTSUPP
 * or -EACCES. So credentials that are merely out of date give -EIO instead of -EACCES.
 */
static int probe_error(const struct s3_call *call, int error)
{
	if (call->attempt.faults & S3_FAULT_NOT_IMPLEMENTED)
		return -EOPNOTSUPP;
	return call->waiter.certain && error == -EACCES ? -EIO : error;
}

enum s3_verdict s3_read_error(struct s3_call *call)
{
	const struct http_reply *http = &call->http.reply;
	struct store_reply *reply = &call->req->reply;
	struct s3_error_body body = { 0 };
	const struct error_mapping *mapping;
	bool corrected;

	if (http->error) {
		reply->result = http->error;
		describe(call, &body, NULL);
		if (s3_reads_tags_or_acl(call->req) && http->permanent)
			reply->result = s3_tag_acl_error(call, "", reply->result);
		return http->permanent ? S3_FINAL : S3_RETRY;
	}
	read_error_body(call, &body);
	mapping = mapping_of(call, body.code);
	corrected = s3_correct_region_or_clock(call, body.code, body.region);
	reply->result = mapping->error;
	describe(call, &body, mapping->advice);
	if (corrected)
		return S3_RETRY;
	if (reply->result == -ENOENT && !can_be_absent(call->req))
		reply->result = -EIO;
	if (s3_copies(call->req) && mapping->verdict == S3_FINAL)
		reply->result = s3_copy_error(call, body.code, reply->result);
	if (s3_reads_tags_or_acl(call->req) && mapping->verdict == S3_FINAL)
		reply->result = s3_tag_acl_error(call, body.code, reply->result);
	if (call->req->op == STORE_DELETE_MANY && mapping->verdict == S3_FINAL)
		reply->result = s3_delete_many_error(call, body.code, reply->result);
	call->attempt.faults |= faults_of(http, body.code, mapping);
	if (call->req->op == STORE_RENAME && (call->attempt.faults & S3_FAULT_NOT_IMPLEMENTED))
		reply->result = -EOPNOTSUPP;
	if (call->role == S3_ROLE_PRECONDITION_PROBE)
		reply->result = probe_error(call, reply->result);
	return mapping->verdict;
}
