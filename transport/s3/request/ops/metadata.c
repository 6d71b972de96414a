#include "metadata.h"

#include <ctype.h>
#include <string.h>

#include "tags_acls.h"
#include "transport/hidden_keys.h"

#define STORAGE_CLASS "x-amz-storage-class"
#define SSE "x-amz-server-side-encryption"
#define SSE_KEY "x-amz-server-side-encryption-aws-kms-key-id"
#define SSE_BUCKET_KEY "x-amz-server-side-encryption-bucket-key-enabled"

static const char *const system_meta[] = {
	"cache-control",
	"content-disposition",
	"content-encoding",
	"content-language",
	"content-type",
	"expires",
	SSE,
	SSE_KEY,
	SSE_BUCKET_KEY,
	STORAGE_CLASS,
	S3_TAG_COUNT_HEADER, /* kept to tell whether the object has tags; never sent */
	"x-amz-website-redirect-location",
};

static bool is_meta(const struct field *header)
{
	/* Some stores keep the transfer encoding of the upload as if it described the object. */
	if (strcasecmp(header->name, "content-encoding") == 0 &&
	    strcmp(header->value, "aws-chunked") == 0)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(system_meta); i++)
		if (strcasecmp(header->name, system_meta[i]) == 0)
			return true;
	return strncasecmp(header->name, STORE_USER_META, strlen(STORE_USER_META)) == 0;
}

int s3_read_meta(const struct fields *headers, struct fields *meta)
{
	for (size_t i = 0; i < headers->count; i++) {
		const struct field *header = &headers->items[i];

		if (!is_meta(header) || fields_get(meta, header->name))
			continue;
		fields_add(meta, header->name, header->value);
		if (fields_error(meta))
			return -ENOMEM;
		for (char *p = meta->items[meta->count - 1].name; *p; p++)
			*p = tolower((unsigned char)*p);
	}
	return 0;
}

/*
 * Whether @key is a user's file, and not a directory marker or a hidden key. Only files get the
 * storage_class option: cold classes bill a minimum size and duration for each object, and some
 * cannot be read back.
 */
static bool is_file(const char *key)
{
	return *key && key[strlen(key) - 1] != '/' && !key_is_hidden(key);
}

/*
 * Directory markers and probes are encrypted too, as a bucket's policy may refuse unencrypted
 * objects.
 */
static void set_encryption(struct fields *headers, const struct s3_config *config)
{
	if (strcmp(fields_get(headers, SSE) ?: "", config->sse) != 0) {
		fields_remove(headers, SSE_KEY);
		fields_remove(headers, SSE_BUCKET_KEY);
	}
	fields_set(headers, SSE, config->sse);
	if (config->sse_kms_key)
		fields_set(headers, SSE_KEY, config->sse_kms_key);
}

/*
 * An object in an archive storage class cannot be read until it has been restored, so a rewrite
 * does not keep the class.
 */
static bool is_archive_class(const char *name)
{
	return strcasecmp(name, "GLACIER") == 0 || strcasestr(name, "ARCHIVE");
}

static bool is_sent_again(const struct field *field)
{
	if (strcmp(field->name, STORAGE_CLASS) == 0)
		return !is_archive_class(field->value);
	return strcmp(field->name, S3_TAG_COUNT_HEADER) != 0;
}

void s3_write_storage_class(struct s3_call *call)
{
	const char *name = call->s3->config.storage_class;

	if (name && is_file(call->req->key))
		fields_set(&call->attempt.headers, STORAGE_CLASS, name);
}

void s3_write_meta(struct s3_call *call)
{
	const struct s3_config *config = &call->s3->config;
	const struct fields *meta = call->req->meta;

	if (!meta || !fields_get(meta, "content-type"))
		fields_add(&call->attempt.headers, "content-type", "application/octet-stream");
	for (size_t i = 0; meta && i < meta->count; i++)
		if (is_sent_again(&meta->items[i]))
			fields_add(&call->attempt.headers, meta->items[i].name,
				   meta->items[i].value);
	s3_write_tags_and_grants(call);
	s3_write_storage_class(call);
	if (config->sse)
		set_encryption(&call->attempt.headers, config);
}
