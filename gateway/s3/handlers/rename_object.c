#include "s3/handlers/rename_object.h"

#include <stdlib.h>
#include <string.h>

#include "s3/request/reply.h"
#include "s3/request/stored_headers.h"
#include "transport/token.h"

/* Parse x-amz-rename-source: "[/]KEY", percent-encoded. @text is altered; *@out points into it. */
static int parse_source(struct client_request *req, char *text, const char **out)
{
	text += *text == '/';
	if (uri_decode(text, false) || !*text || !utf8_valid(text))
		return s3_error_set(&req->error, S3_ERR_INVALID_ARGUMENT,
				    RENAME_SOURCE " must be a key, in percent-encoded UTF-8");
	*out = text;
	return request_check_name(req, &(struct object_name){ .key = text });
}

int op_rename_object(struct client_request *req)
{
	char etag[ETAG_SIZE] = "";
	struct rename_request rename = {
		.name = req->name,
		.conditions = request_conditions(req),
		.source_conditions = request_source_conditions(req, RENAME_SOURCE),
		.content_type = request_header(req, NEW_TYPE_HEADER),
		.client_token = request_header(req, "x-amz-client-token"),
		.new_etag = request_header(req, COMPARE_HEADER) ? etag : NULL,
	};
	char *source;
	int ret;

	if (req->document.len)
		return s3_error_set(&req->error, S3_ERR_INVALID_REQUEST, "a rename has no body");
	if (rename.content_type && strpbrk(rename.content_type, "\r\n"))
		return s3_error_set(&req->error, S3_ERR_INVALID_ARGUMENT,
				    NEW_TYPE_HEADER " has a character that HTTP forbids");
	source = strdup(request_header(req, RENAME_SOURCE) ?: "");
	if (!source)
		return s3_error_nomem(&req->error);
	ret = parse_source(req, source, &rename.source_key)
		      ?: request_storage_class(req, &rename.storage_class)
		      ?: req->storage->ops->rename(req->storage, &rename, &req->error);
	free(source);
	if (*etag)
		reply_etag(req, etag);
	fields_add(&req->reply.headers, RENAMES_HEADER, "true");
	return ret;
}
