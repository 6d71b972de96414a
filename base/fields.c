#include "base/fields.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool make_room(struct fields *list)
{
	size_t room = MAX(2 * list->room, 8);
	struct field *items;

	if (list->count < list->room)
		return true;
	items = reallocarray(list->items, room, sizeof(*items));
	if (!items)
		return false;
	list->items = items;
	list->room = room;
	return true;
}

void fields_addn(struct fields *list, const char *name, size_t name_len, const char *value,
		 size_t value_len)
{
	char *both = make_room(list) ? malloc(name_len + value_len + 2) : NULL;
	struct field *field;

	if (!both) {
		list->failed = true;
		return;
	}
	field = &list->items[list->count++];
	field->name = memcpy(both, name, name_len);
	field->name[name_len] = '\0';
	field->value = memcpy(both + name_len + 1, value, value_len);
	field->value[value_len] = '\0';
}

void fields_add(struct fields *list, const char *name, const char *value)
{
	fields_addn(list, name, strlen(name), value, strlen(value));
}

void fields_addf(struct fields *list, const char *name, const char *fmt, ...)
{
	va_list args;
	char *value;
	int len;

	va_start(args, fmt);
	len = vasprintf(&value, fmt, args);
	va_end(args);
	if (len < 0) {
		list->failed = true;
		return;
	}
	fields_add(list, name, value);
	free(value);
}

const char *fields_get(const struct fields *list, const char *name)
{
	for (size_t i = 0; i < list->count; i++)
		if (strcasecmp(list->items[i].name, name) == 0)
			return list->items[i].value;
	return NULL;
}

void fields_remove(struct fields *list, const char *name)
{
	size_t kept = 0;

	for (size_t i = 0; i < list->count; i++) {
		if (strcasecmp(list->items[i].name, name) == 0)
			free(list->items[i].name);
		else
			list->items[kept++] = list->items[i];
	}
	list->count = kept;
}

void fields_set(struct fields *list, const char *name, const char *value)
{
	fields_remove(list, name);
	fields_add(list, name, value);
}

int fields_copy(struct fields *to, const struct fields *from)
{
	struct fields copy = { .failed = from->failed };

	for (size_t i = 0; i < from->count; i++)
		fields_add(&copy, from->items[i].name, from->items[i].value);
	if (copy.failed) {
		fields_free(&copy);
		return -ENOMEM;
	}
	fields_move(to, &copy);
	return 0;
}

void fields_move(struct fields *to, struct fields *from)
{
	fields_free(to);
	*to = *from;
	*from = (struct fields){ 0 };
}

bool fields_equal(const struct fields *a, const struct fields *b)
{
	for (size_t i = 0; i < a->count; i++) {
		const char *value = fields_get(b, a->items[i].name);

		if (!value || strcmp(value, a->items[i].value) != 0)
			return false;
	}
	return a->count == b->count;
}

void fields_free(struct fields *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->items[i].name);
	free(list->items);
	*list = (struct fields){ 0 };
}
