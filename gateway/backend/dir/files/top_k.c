#include "backend/dir/files/top_k.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static int compare(const void *left, const void *right)
{
	const struct top_k_item *a = left, *b = right;

	return strcmp(a->name, b->name) ?: strcmp(a->tiebreak, b->tiebreak);
}

static void cut_to(struct top_k *list, size_t count)
{
	for (size_t i = count; i < list->count; i++)
		free(list->items[i].name);
	list->count = count;
}

void top_k_sort(struct top_k *list)
{
	if (list->count)
		qsort(list->items, list->count, sizeof(*list->items), compare);
	if (list->count > list->limit) {
		cut_to(list, list->limit);
		list->overflowed = true;
	}
}

/*
 * Items accumulate up to twice the limit. They are then sorted, and the larger half is dropped.
 * After that, a name that is larger than all of those kept is rejected with one comparison.
 */
int top_k_add(struct top_k *list, const char *name, const char *tiebreak)
{
	struct top_k_item item = { (char *)name, tiebreak };
	size_t name_size = strlen(name) + 1, tiebreak_size = strlen(tiebreak) + 1;

	if (!list->items)
		list->items = calloc(2 * list->limit, sizeof(*list->items));
	else if (list->overflowed && compare(&item, &list->items[list->limit - 1]) > 0)
		return 0;
	if (!list->items)
		return -ENOMEM;
	item.name = malloc(name_size + tiebreak_size);
	if (!item.name)
		return -ENOMEM;
	item.tiebreak = memcpy(mempcpy(item.name, name, name_size), tiebreak, tiebreak_size);
	list->items[list->count++] = item;
	if (list->count == 2 * list->limit)
		top_k_sort(list);
	return 0;
}

void top_k_free(struct top_k *list)
{
	cut_to(list, 0);
	free(list->items);
	list->items = NULL;
}
