#include "s3/handlers/copy_object.h"

#include <stdlib.h>
#include <string.h>

#include "backend/copy_rules.h"
#include "base/parse.h"
#include "s3/request/reply.h"
#include "s3/request/stored_headers.h"
#include "s3/request/xml_writer.h"

/*
 * Parse x-amz-copy-source: "[/]BUCKET/KEY", percent-encoded. @text is altered; @out points into it.
 */
static int parse_source(struct client_request *req, char *text, struct object_name *out)
{
	char *key = strsep(&text, "?");

	/* In a bucket without versioning, every object has the version "null". */
	if (text && strcmp(text, "versionId=null") != 0)
		return s3_error_set(&req->error, S3_ERR_NOT_IMPLEMENTED,
				    COPY_SOURCE " with a version is not supported");
	if (uri_decode(key, false) || !utf8_valid(key))
		return s3_error_set(&req->error, S3_ERR_INVALID_ARGUMENT,
				    COPY_SOURCE " is not percent-encoded UTF-8 without NUL");
	key += *key == '/';
	out->bucket = strsep(&key, "/");
	out->key = key;
	if (!key || !*key)
		return s3_error_set(&req->error, S3_ERR_INVALID_ARGUMENT,
				    COPY_SOURCE " must name a bucket and a key");
	return request_check_name(req, out);
}

/* Parse x-amz-copy-source-range. Unlike Range, it must be "bytes=FIRST-LAST", or it is an error. */
static int parse_range(struct client_request *req, struct byte_range *out)
{
	const char *header = request_header(req, COPY_SOURCE "-range");
	const char *spec = header ? skip_prefix(header, "bytes=") : NULL;
	const char *dash = spec ? strchr(spec, '-') : NULL;
	uint64_t first, last;

	if (!header)
		return 0;
	if (!dash || parse_digits(spec, dash - spec, 10, &first) || parse_u64(dash + 1, &last) ||
	    last < first || last > INT64_MAX)
		return s3_error_set(&req->error, S3_ERR_INVALID_ARGUMENT,
				    COPY_SOURCE "-range must be bytes=FIRST-LAST");
	*out = (struct byte_range){ .first = first, .len = last - first + 1, .partial = true };
	return 0;
}

static int read_part(struct client_request *req, struct copy_request *copy)
{
	copy->put.upload_id = request_param(req, "uploadId");
	return request_part_number(req, &copy->put.part) ?: parse_range(req, &copy->range);
}

static int read_object(struct client_request *req, struct copy_request *copy)
{
	const char *directive = request_header(req, "x-amz-metadata-directive") ?: "COPY";
	int ret = request_checksum_kind(req, &copy->put.checksum_kind)
			  ?: request_collect_stored_headers(req);

	if (ret)
		return ret;
	copy->put.headers = &req->stored_headers;
	copy->put.conditions = request_conditions(req);
	copy->keep_headers = strcmp(directive, "COPY") == 0;
	if (!copy->keep_headers && strcmp(directive, "REPLACE") != 0)
		return s3_error_set(&req->error, S3_ERR_INVALID_ARGUMENT,
				    "x-amz-metadata-directive must be COPY or REPLACE");
	if (copy_is_onto_itself(copy) && copy->keep_headers && !copy->put.checksum_kind &&
	    !request_header(req, STORAGE_CLASS_HEADER))
		return s3_error_set(&req->error, S3_ERR_INVALID_REQUEST,
				    "a copy of an object onto itself must replace its metadata, "
				    "or give a storage class or a checksum algorithm");
	return 0;
}

/*
 * @read_rest parses what is specific to CopyObject or to UploadPartCopy. @result is the root
 * element of the reply.
 */
static int run_copy(struct client_request *req,
		    int (*read_rest)(struct client_request *, struct copy_request *),
		    const char *result)
{
	struct copy_request copy = {
		.put.name = req->name,
		.conditions = request_source_conditions(req, COPY_SOURCE),
	};
	struct object_info info;
	struct strbuf *xml;
	char *source;
	int ret;

	if (req->document.len)
		return s3_error_set(&req->error, S3_ERR_INVALID_REQUEST, "a copy has no body");
	source = strdup(request_header(req, COPY_SOURCE));
	if (!source)
		return s3_error_nomem(&req->error);
	ret = parse_source(req, source, &copy.source) ?: read_rest(req, &copy);
	if (!ret)
		ret = req->storage->ops->copy(req->storage, &copy, &info, &req->error);
	free(source);
	if (ret)
		return ret;
	xml = reply_document(req, result);
	xml_date(xml, "LastModified", info.mtime);
	xml_etag(xml, info.etag);
	xml_checksum(xml, &info.checksum);
	xml_close(xml, result);
	return 0;
}

int op_copy_object(struct client_request *req)
{
	return run_copy(req, read_object, "CopyObjectResult");
}

int op_copy_part(struct client_request *req)
{
	return run_copy(req, read_part, "CopyPartResult");
}
