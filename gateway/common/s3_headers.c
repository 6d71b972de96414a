#include "common/s3_headers.h"

#include <ctype.h>
#include <string.h>

#include "base/strbuf.h"

/*
 * To the gateway a storage class is only a label, so it accepts any name that looks like one of
 * AWS's, such as STANDARD_IA.
 */
bool storage_class_valid(const char *name)
{
	return *name && strlen(name) < STORAGE_CLASS_SIZE &&
	       !name[strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")];
}

bool header_is_safe_to_send(const struct field *header)
{
	for (const char *p = header->name; *p; p++)
		if (!isgraph((unsigned char)*p))
			return false;
	return *header->name && !strpbrk(header->value, "\r\n");
}

void add_content_encoding(struct fields *headers, const char *list)
{
	struct strbuf kept = { 0 };

	while (*list) {
		size_t len = strcspn(list, ", \t");

		if (len &&
		    (len != strlen("aws-chunked") || strncasecmp(list, "aws-chunked", len) != 0))
			strbuf_printf(&kept, "%s%.*s", kept.len ? ", " : "", (int)len, list);
		list += len + strspn(list + len, ", \t");
	}
	if (kept.len)
		fields_add(headers, "content-encoding", kept.data);
	headers->failed |= kept.failed;
	strbuf_free(&kept);
}
