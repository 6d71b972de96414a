#include "backend/dir/files/top_k.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static int compare(const void *left, const void *right)
{
	const struct shortlist_item *a = left, *b = right;

	return strcmp(a->name, b->name) ?: strcmp(a->detail, b->detail);
}

static void cut_to(struct shortlist *list, size_t count)
{
	for (size_t i = count; i < list->count; i++)
		free(list->items[i].name);
	list->count = count;
}

void shortlist_sort(struct shortlist *list)
{
	if (list->count)
		qsort(list->items, list->count, sizeof(*list->items), compare);
	if (list->count > list->limit) {
		cut_to(list, list->limit);
		list->overflowed = true;
	}
}

/* Gather twice the limit, then drop the later half. From then on its edge turns most names away. */
int shortlist_add(struct shortlist *list, const char *name, const char *detail)
{
	struct shortlist_item item = { (char *)name, detail };
	size_t name_size = strlen(name) + 1, detail_size = strlen(detail) + 1;

	if (!list->items)
		list->items = calloc(2 * list->limit, sizeof(*list->items));
	else if (list->overflowed && compare(&item, &list->items[list->limit - 1]) > 0)
		return 0;
	if (!list->items)
		return -ENOMEM;
	item.name = malloc(name_size + detail_size);
	if (!item.name)
		return -ENOMEM;
	item.detail = memcpy(mempcpy(item.name, name, name_size), detail, detail_size);
	list->items[list->count++] = item;
	if (list->count == 2 * list->limit)
		shortlist_sort(list);
	return 0;
}

void shortlist_free(struct shortlist *list)
{
	cut_to(list, 0);
	free(list->items);
	list->items = NULL;
}
