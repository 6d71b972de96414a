#include "s3/operations.h"

#include <string.h>

#define LIST_PARAMETERS "prefix delimiter encoding-type max-keys"
#define COPY_HEADERS                                                                               \
	"x-amz-copy-source x-amz-copy-source-if-match "                                            \
	"x-amz-copy-source-if-none-match x-amz-copy-source-if-modified-since "                     \
	"x-amz-copy-source-if-unmodified-since"

/* The first that matches is taken. */
static const struct operation operations[] = {
	{ "GetObject", "GET", ON_OBJECT, OP_TAKES_TOKEN, .run = op_get_object },
	{ "HeadObject", "HEAD", ON_OBJECT, .run = op_head_object },
	{ "CopyObject", "PUT", ON_OBJECT, .header = COPY_SOURCE,
	  .headers = COPY_HEADERS " x-amz-tagging-directive", .run = op_copy_object },
	{ "PutObject", "PUT", ON_OBJECT, OP_TAKES_TOKEN, .prepare = op_prepare_object,
	  .run = op_commit },
	{ "DeleteObject", "DELETE", ON_OBJECT, .run = op_delete_object },
	{ "DeleteObjects", "POST", ON_BUCKET, .selector = "delete", .run = op_delete_objects },

	{ "CreateMultipartUpload", "POST", ON_OBJECT, .selector = "uploads",
	  .run = op_create_upload },
	{ "UploadPartCopy", "PUT", ON_OBJECT, .selector = "uploadId", .parameters = "partNumber",
	  .header = COPY_SOURCE, .headers = COPY_HEADERS " x-amz-copy-source-range",
	  .run = op_copy_part },
	{ "UploadPart", "PUT", ON_OBJECT, OP_TAKES_TOKEN, .selector = "uploadId",
	  .parameters = "partNumber", .prepare = op_prepare_part, .run = op_commit },
	{ "CompleteMultipartUpload", "POST", ON_OBJECT, OP_CHECKSUM_IS_OF_OBJECT,
	  .selector = "uploadId", .run = op_complete_upload },
	{ "AbortMultipartUpload", "DELETE", ON_OBJECT, .selector = "uploadId",
	  .run = op_abort_upload },

	{ "ListObjectsV2", "GET", ON_BUCKET, .selector = "list-type",
	  .parameters = LIST_PARAMETERS " continuation-token start-after fetch-owner",
	  .run = op_list_objects_v2 },
	{ "ListObjects", "GET", ON_BUCKET, .parameters = LIST_PARAMETERS " marker",
	  .run = op_list_objects },
	{ "ListMultipartUploads", "GET", ON_BUCKET, .selector = "uploads",
	  .parameters = "prefix encoding-type max-uploads key-marker upload-id-marker",
	  .run = op_list_uploads },
	{ "ListParts", "GET", ON_OBJECT, .selector = "uploadId",
	  .parameters = "max-parts part-number-marker", .run = op_list_parts },
	{ "ListBuckets", "GET", ON_SERVICE, .parameters = "prefix max-buckets continuation-token",
	  .run = op_list_buckets },

	{ "HeadBucket", "HEAD", ON_BUCKET, .run = op_head_bucket },
	{ "GetBucketLocation", "GET", ON_BUCKET, .selector = "location",
	  .run = op_get_bucket_location },
	{ "CreateBucket", "PUT", ON_BUCKET, .run = op_create_bucket },
	{ "DeleteBucket", "DELETE", ON_BUCKET, .run = op_delete_bucket },
};

/* Headers, by their first letters, that make a request mean something that we do not do. */
static const struct {
	const char *prefix;
	const char *harmless; /* the values that ask for nothing, between spaces */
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

static bool matches(const struct operation *op, const struct client_request *req)
{
	enum operation_scope scope = req->name.key	? ON_OBJECT
				     : req->name.bucket ? ON_BUCKET
							: ON_SERVICE;
	bool selected = !op->selector;

	if (op->scope != scope || strcmp(op->method, req->method) != 0 ||
	    (op->header && !request_header(req, op->header)))
		return false;
	for (size_t i = 0; i < req->query.count; i++) {
		const char *name = req->query.items[i].name;

		if (is_among(name, op->selector))
			selected = true;
		else if (!is_among(name, op->parameters) && strcmp(name, "x-id") != 0)
			return false; /* x-id is a label that some SDKs add */
	}
	return selected;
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
		if (!is_among(req->headers.items[i].name, op->headers))
			ret = check_header(&req->headers.items[i], &req->error);
	return ret;
}

static int find_other(struct client_request *req, const struct operation **out)
{
	static const struct operation other = { .name = "Other" };

	if (!request_is_relayed(req) || !is_among(req->method, "GET HEAD PUT POST DELETE"))
		return refuse(req);
	*out = &other;
	return 0;
}

int operation_find(struct client_request *req, const struct operation **out)
{
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		if (matches(&operations[i], req)) {
			*out = &operations[i];
			return request_is_relayed(req) ? 0 : check_headers(*out, req);
		}
	}
	return find_other(req, out);
}

static bool is_passed_whole(const struct client_request *req)
{
	return request_is_relayed(req) && !(req->operation->flags & OP_TAKES_TOKEN);
}

int operation_prepare(struct client_request *req)
{
	if (is_passed_whole(req))
		return op_prepare_relay(req);
	return req->operation->prepare ? req->operation->prepare(req) : 0;
}

int operation_run(struct client_request *req)
{
	return is_passed_whole(req) ? op_commit(req) : req->operation->run(req);
}
