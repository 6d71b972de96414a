#include "s3/operations.h"

#include <string.h>

#include "s3/handlers/buckets.h"
#include "s3/handlers/copy_object.h"
#include "s3/handlers/delete_object.h"
#include "s3/handlers/forward.h"
#include "s3/handlers/get_object.h"
#include "s3/handlers/listings.h"
#include "s3/handlers/multipart.h"
#include "s3/handlers/put_object.h"
#include "s3/handlers/rename_object.h"

#define LIST_PARAMETERS "prefix delimiter encoding-type max-keys"
#define ETAG_HEADERS(source) source "-if-match " source "-if-none-match"
#define DATE_HEADERS(source) source "-if-modified-since " source "-if-unmodified-since"
#define SOURCE_HEADERS(source) source " " ETAG_HEADERS(source) " " DATE_HEADERS(source)
#define COPY_HEADERS SOURCE_HEADERS(COPY_SOURCE)

/* A request is routed to the first entry that matches it. */
static const struct operation operations[] = {
	{ "GetObject", "GET", ON_OBJECT, OP_TAKES_TOKEN, .handler.run = op_get_object,
	  .upstream_parameters = "versionId", .forward = &forward_get_object },
	{ "HeadObject", "HEAD", ON_OBJECT, .handler.run = op_head_object },
	{ "CopyObject", "PUT", ON_OBJECT, .required_header = COPY_SOURCE,
	  .allowed_headers = COPY_HEADERS " x-amz-tagging-directive",
	  .handler.run = op_copy_object },
	{ "PutObject", "PUT", ON_OBJECT, OP_TAKES_TOKEN,
	  .handler = { op_prepare_put_object, op_commit_put }, .forward = &forward_put_object },
	{ "RenameObject", "PUT", ON_OBJECT, .required_parameter = "renameObject",
	  .allowed_headers = SOURCE_HEADERS(RENAME_SOURCE), .handler.run = op_rename_object },
	{ "DeleteObject", "DELETE", ON_OBJECT, .handler.run = op_delete_object },
	{ "DeleteObjects", "POST", ON_BUCKET, .required_parameter = "delete",
	  .handler.run = op_delete_objects },

	{ "CreateMultipartUpload", "POST", ON_OBJECT, .required_parameter = "uploads",
	  .handler.run = op_create_upload },
	{ "UploadPartCopy", "PUT", ON_OBJECT, .required_parameter = "uploadId",
	  .optional_parameters = "partNumber", .required_header = COPY_SOURCE,
	  .allowed_headers = COPY_HEADERS " x-amz-copy-source-range", .handler.run = op_copy_part },
	{ "UploadPart", "PUT", ON_OBJECT, OP_TAKES_TOKEN, .required_parameter = "uploadId",
	  .optional_parameters = "partNumber", .handler = { op_prepare_upload_part, op_commit_put },
	  .forward = &forward_upload_part },
	{ "CompleteMultipartUpload", "POST", ON_OBJECT, OP_CHECKSUM_IS_OF_OBJECT,
	  .required_parameter = "uploadId", .handler.run = op_complete_upload },
	{ "AbortMultipartUpload", "DELETE", ON_OBJECT, .required_parameter = "uploadId",
	  .handler.run = op_abort_upload },

	{ "ListObjectsV2", "GET", ON_BUCKET, .required_parameter = "list-type",
	  .optional_parameters =
		  LIST_PARAMETERS " continuation-token start-after fetch-owner metadata",
	  .handler.run = op_list_objects_v2 },
	{ "ListObjects", "GET", ON_BUCKET, .optional_parameters = LIST_PARAMETERS " marker",
	  .handler.run = op_list_objects },
	{ "ListMultipartUploads", "GET", ON_BUCKET, .required_parameter = "uploads",
	  .optional_parameters = "prefix encoding-type max-uploads key-marker upload-id-marker",
	  .handler.run = op_list_uploads },
	{ "ListParts", "GET", ON_OBJECT, .required_parameter = "uploadId",
	  .optional_parameters = "max-parts part-number-marker", .handler.run = op_list_parts },
	{ "ListBuckets", "GET", ON_SERVICE,
	  .optional_parameters = "prefix max-buckets continuation-token",
	  .handler.run = op_list_buckets },

	{ "HeadBucket", "HEAD", ON_BUCKET, .handler.run = op_head_bucket },
	{ "GetBucketLocation", "GET", ON_BUCKET, .required_parameter = "location",
	  .handler.run = op_get_bucket_location },
	{ "CreateBucket", "PUT", ON_BUCKET, .handler.run = op_create_bucket },
	{ "DeleteBucket", "DELETE", ON_BUCKET, .handler.run = op_delete_bucket },
};

/* Prefixes of the names of headers that ask for features which the storage handlers lack. */
static const struct {
	const char *prefix;
	const char *harmless; /* values that are accepted anyway, separated by spaces */
} unsupported_headers[] = {
	{ "if-range", NULL },
	{ "x-amz-acl", "private bucket-owner-full-control" },
	{ "x-amz-bucket-object-lock-enabled", "false False" },
	{ "x-amz-copy-source", NULL },
	{ "x-amz-grant-", NULL },
	{ "x-amz-if-match-", NULL },
	{ "x-amz-object-lock-", NULL },
	{ "x-amz-rename-source", NULL },
	{ "x-amz-server-side-encryption", NULL },
	{ "x-amz-tagging", NULL },
	{ "x-amz-website-redirect-location", NULL },
	{ "x-amz-write-offset-bytes", NULL },
};

static bool is_among(const char *word, const char *words)
{
	while (words && *words) {
		size_t len = strcspn(words, " ");

		if (len == strlen(word) && memcmp(words, word, len) == 0)
			return true;
		words += len + (words[len] == ' ');
	}
	return false;
}

static bool is_optional(const struct operation *op, const struct client_request *req,
			const char *parameter)
{
	/* Ignore x-id, which some SDKs add. It only repeats the operation's name. */
	return is_among(parameter, op->optional_parameters) || strcmp(parameter, "x-id") == 0 ||
	       (req->service->proxy && is_among(parameter, op->upstream_parameters));
}

static bool matches(const struct operation *op, const struct client_request *req)
{
	enum operation_scope scope = req->name.key	? ON_OBJECT
				     : req->name.bucket ? ON_BUCKET
							: ON_SERVICE;
	bool has_required = !op->required_parameter;

	if (op->scope != scope || strcmp(op->method, req->method) != 0 ||
	    (op->required_header && !request_header(req, op->required_header)))
		return false;
	for (size_t i = 0; i < req->query.count; i++) {
		const char *name = req->query.items[i].name;

		if (is_among(name, op->required_parameter))
			has_required = true;
		else if (!is_optional(op, req, name))
			return false;
	}
	return has_required;
}

static int check_header(const struct field *header, struct s3_error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(unsupported_headers); i++)
		if (skip_prefix(header->name, unsupported_headers[i].prefix) &&
		    !is_among(header->value, unsupported_headers[i].harmless))
			return s3_error_set(error, S3_ERR_NOT_IMPLEMENTED,
					    "the header %s is not supported", header->name);
	return 0;
}

static int refuse(struct client_request *req)
{
	struct strbuf names = { 0 };
	int ret;

	for (size_t i = 0; i < req->query.count; i++)
		strbuf_printf(&names, "%s%s", i ? "&" : " with ?", req->query.items[i].name);
	ret = s3_error_set(&req->error, S3_ERR_NOT_IMPLEMENTED, "%s%s is not supported here",
			   req->method, strbuf_str(&names));
	strbuf_free(&names);
	return ret;
}

static int check_headers(const struct operation *op, struct client_request *req)
{
	int ret = 0;

	for (size_t i = 0; i < req->headers.count && !ret; i++)
		if (!is_among(req->headers.items[i].name, op->allowed_headers))
			ret = check_header(&req->headers.items[i], &req->error);
	return ret;
}

static int route_to_storage(struct client_request *req, const struct operation *op)
{
	if (!op)
		return refuse(req);
	req->operation = op;
	req->handler = op->handler;
	return check_headers(op, req);
}

static int route_to_proxy(struct client_request *req, const struct operation *op)
{
	static const struct operation other = { .name = "Other" };

	if (!op && !is_among(req->method, "GET HEAD PUT POST DELETE"))
		return refuse(req);
	req->operation = op ?: &other;
	req->handler = *(req->operation->forward ?: &forward_other);
	return 0;
}

int operation_find(struct client_request *req)
{
	const struct operation *op = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(operations) && !op; i++)
		if (matches(&operations[i], req))
			op = &operations[i];
	return req->service->proxy ? route_to_proxy(req, op) : route_to_storage(req, op);
}
