/* The headers that belong to an object, and that a rewrite has to send again. */
#include <ctype.h>
#include <string.h>

#include "client.h"

static const char *const system_meta[] = {
	"cache-control",
	"content-disposition",
	"content-encoding",
	"content-language",
	"content-type",
	"expires",
	"x-amz-server-side-encryption",
	"x-amz-server-side-encryption-aws-kms-key-id",
	"x-amz-server-side-encryption-bucket-key-enabled",
	"x-amz-storage-class",
	"x-amz-website-redirect-location",
};

static bool is_meta(const struct field *header)
{
	/* Some stores keep the framing of the upload as if it were the object's. */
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
