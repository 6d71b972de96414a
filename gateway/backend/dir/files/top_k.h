/*
 * shortlist.h: the first few, in order, of any number of names that come in no order.
 * This is what lets a directory of any size be listed in bounded memory.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct top_k_item {
	char *name;
	const char *tiebreak; /* decides between equal names */
};

/* Zero it and set @limit, which must not be 0. */
struct top_k {
	size_t limit;
	struct top_k_item *items;
	size_t count;
	bool overflowed; /* there were more than @limit */
};

/* Copies the strings. Return: 0 or -ENOMEM. */
int top_k_add(struct top_k *list, const char *name, const char *tiebreak);

/* Leave the first @limit in @items, in rising order of bytes. */
void top_k_sort(struct top_k *list);
void top_k_free(struct top_k *list);
