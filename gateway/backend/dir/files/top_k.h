/*
 * shortlist.h: the first few, in order, of any number of names that come in no order.
 * This is what lets a directory of any size be listed in bounded memory.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct shortlist_item {
	char *name;
	const char *detail; /* decides between equal names */
};

/* Zero it and set @limit, which must not be 0. */
struct shortlist {
	size_t limit;
	struct shortlist_item *items;
	size_t count;
	bool overflowed; /* there were more than @limit */
};

/* Copies the strings. Return: 0 or -ENOMEM. */
int shortlist_add(struct shortlist *list, const char *name, const char *detail);

/* Leave the first @limit in @items, in rising order of bytes. */
void shortlist_sort(struct shortlist *list);
void shortlist_free(struct shortlist *list);
