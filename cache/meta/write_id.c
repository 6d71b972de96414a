/* Comparing write ids, and marking those of drafts. */
#include "cache/meta.h"

#include <string.h>

#define DRAFT_MARK '+'

size_t meta_write_id_len(const char *value)
{
	return strcspn(value, "/");
}

/* The mark takes the place of the last digit, so that it needs no room. */
void meta_mark_draft(struct fields *meta)
{
	for (struct field *field = meta->items; field < meta->items + meta->count; field++)
		if (strcmp(field->name, META_WRITE_ID) == 0 && meta_write_id_len(field->value))
			field->value[meta_write_id_len(field->value) - 1] = DRAFT_MARK;
}

bool meta_is_draft(const struct fields *meta)
{
	const char *id = fields_get(meta, META_WRITE_ID) ?: "";
	size_t len = meta_write_id_len(id);

	return len && id[len - 1] == DRAFT_MARK;
}

bool meta_same_write(const struct fields *a, const struct fields *b)
{
	const char *left = fields_get(a, META_WRITE_ID), *right = fields_get(b, META_WRITE_ID);

	return left && right && meta_write_id_len(left) == meta_write_id_len(right) &&
	       memcmp(left, right, meta_write_id_len(left)) == 0;
}
