#include <stdlib.h>
#include <string.h>

#include "base/parse.h"
#include "s3/operations.h"
#include "s3/reply.h"

/* "[/]BUCKET/KEY", percent-encoded. @out points into @text, which is altered. */
static int parse_source(struct request *req, char *text, struct object_name *out)
{
	char *key = strsep(&text, "?");

	/* "null" is the version of every object in a bucket that keeps none. */
	if (text && strcmp(text, "versionId=null") != 0)
		return fault_set(&req->fault, FAULT_NOT_IMPLEMENTED,
				 COPY_SOURCE " with a version is not supported");
	if (uri_decode(key, false) || !utf8_valid(key))
		return fault_set(&req->fault, FAULT_INVALID_ARGUMENT,
				 COPY_SOURCE " is not percent-encoded UTF-8 without NUL");
	key += *key == '/';
	out->bucket = strsep(&key, "/");
	out->key = key;
	if (!key || !*key)
		return fault_set(&req->fault, FAULT_INVALID_ARGUMENT,
				 COPY_SOURCE " must name a bucket and a key");
	return request_check_name(req, out);
}

/* Unlike Range, it has one form only, and is never ignored. */
static int parse_range(struct request *req, struct byte_range *out)
{
	const char *header = request_header(req, COPY_SOURCE "-range");
	const char *spec = header ? skip_prefix(header, "bytes=") : NULL;
	const char *dash = spec ? strchr(spec, '-') : NULL;
	uint64_t first, last;

	if (!header)
		return 0;
	if (!dash || parse_digits(spec, dash - spec, 10, &first) || parse_u64(dash + 1, &last) ||
	    last < first || last > INT64_MAX)
		return fault_set(&req->fault, FAULT_INVALID_ARGUMENT,
				 COPY_SOURCE "-range must be bytes=FIRST-LAST");
	*out = (struct byte_range){ .first = first, .len = last - first + 1, .partial = true };
	return 0;
}

static int copy_part(struct request *req, char *source, struct object_info *out)
{
	struct copy_request copy = {
		.name = req->name,
		.upload_id = request_param(req, "uploadId"),
		.conditions.match = request_header(req, COPY_SOURCE "-if-match"),
		.conditions.none_match = request_header(req, COPY_SOURCE "-if-none-match"),
		.conditions.modified_since = request_header(req, COPY_SOURCE "-if-modified-since"),
		.conditions.unmodified_since =
			request_header(req, COPY_SOURCE "-if-unmodified-since"),
	};
	int ret = request_part_number(req, &copy.part);

	if (!ret)
		ret = parse_source(req, source, &copy.source);
	if (!ret)
		ret = parse_range(req, &copy.range);
	return ret ?: req->backend->ops->copy_part(req->backend, &copy, out, &req->fault);
}

int op_copy_part(struct request *req)
{
	struct object_info info;
	struct strbuf *xml;
	char *source;
	int ret;

	if (req->document.len)
		return fault_set(&req->fault, FAULT_INVALID_REQUEST, "a copy has no body");
	source = strdup(request_header(req, COPY_SOURCE));
	ret = source ? copy_part(req, source, &info) : fault_nomem(&req->fault);
	free(source);
	if (ret)
		return ret;
	xml = reply_document(req, "CopyPartResult");
	xml_date(xml, "LastModified", info.mtime);
	xml_etag(xml, info.etag);
	xml_sum(xml, &info.sum);
	xml_close(xml, "CopyPartResult");
	return 0;
}
