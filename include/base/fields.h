/*
 * fields.h: an ordered list of names and values, for headers, queries and metadata.
 *
 * A zeroed list is empty. It owns copies of its strings. If memory runs out, the list records the
 * failure, so add all the fields and then check fields_error() once.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>

#include "base/util.h"

struct field {
	char *name;
	char *value;
};

struct fields {
	struct field *items;
	size_t count, room;
	bool failed;
};

void fields_addn(struct fields *list, const char *name, size_t name_len, const char *value,
		 size_t value_len);
void fields_add(struct fields *list, const char *name, const char *value);
void fields_addf(struct fields *list, const char *name, const char *fmt, ...) PRINTF_LIKE(3, 4);

/* The first value under @name, in any letter case, or NULL. */
const char *fields_get(const struct fields *list, const char *name);

/* These also ignore the letter case of @name. @value must not point into the list. */
void fields_remove(struct fields *list, const char *name);
void fields_set(struct fields *list, const char *name, const char *value);

/* Replace the contents of @to. On failure, @to is unchanged. */
int fields_copy(struct fields *to, const struct fields *from);
void fields_move(struct fields *to, struct fields *from);	   /* leaves @from empty */
bool fields_equal(const struct fields *a, const struct fields *b); /* the order is ignored */
void fields_free(struct fields *list);				   /* leaves it empty and usable */

static inline int fields_error(const struct fields *list)
{
	return list->failed ? -ENOMEM : 0;
}
