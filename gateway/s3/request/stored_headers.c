#include "s3/request/stored_headers.h"

#include <string.h>

#define METADATA_PREFIX "x-amz-meta-"
#define METADATA_MAX (2 * KIB)

static bool is_stored(const char *name)
{
	static const char *const names[] = { "cache-control",	 "content-disposition",
					     "content-encoding", "content-language",
					     "content-type",	 "expires" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcmp(name, names[i]) == 0)
			return true;
	return skip_prefix(name, METADATA_PREFIX);
}

int request_storage_class(struct client_request *req, const char **out)
{
	*out = request_header(req, STORAGE_CLASS_HEADER);
	if (*out && !storage_class_valid(*out))
		return s3_error_set(&req->error, S3_ERR_INVALID_STORAGE_CLASS,
				    "a storage class is up to %d capitals, digits and underscores",
				    STORAGE_CLASS_SIZE - 1);
	return 0;
}

static int store_class(struct client_request *req)
{
	const char *name;
	int ret = request_storage_class(req, &name);

	if (!ret && name && strcmp(name, STORAGE_CLASS_DEFAULT) != 0)
		fields_add(&req->stored_headers, STORAGE_CLASS_HEADER, name);
	return ret;
}

int request_collect_stored_headers(struct client_request *req)
{
	size_t metadata = 0;

	for (size_t i = 0; i < req->headers.count; i++) {
		const struct field *header = &req->headers.items[i];
		const char *own_name = skip_prefix(header->name, METADATA_PREFIX);

		if (!is_stored(header->name))
			continue;
		if (!header_is_safe_to_send(header))
			return s3_error_set(&req->error, S3_ERR_INVALID_ARGUMENT,
					    "the header %s has a character that HTTP forbids",
					    header->name);
		if (own_name)
			metadata += strlen(own_name) + strlen(header->value);
		if (strcmp(header->name, "content-encoding") == 0)
			add_content_encoding(&req->stored_headers, header->value);
		else
			fields_add(&req->stored_headers, header->name, header->value);
	}
	if (metadata > METADATA_MAX)
		return s3_error_set(&req->error, S3_ERR_METADATA_TOO_LARGE,
				    "the metadata is over 2 KiB");
	return store_class(req) ?: req->stored_headers.failed ? s3_error_nomem(&req->error) : 0;
}
