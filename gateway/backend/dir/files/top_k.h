/*
 * top_k.h: keeping the k smallest of any number of names that arrive in any order. This lets one
 * page of a directory of any size be listed in bounded memory.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct top_k_item {
	char *name;
	const char *tiebreak; /* orders items whose names are equal */
};

/* To initialize it, zero it and set @limit, which must not be 0. */
struct top_k {
	size_t limit;
	struct top_k_item *items;
	size_t count;
	bool overflowed; /* more than @limit names were added */
};

/* Add a copy of both strings. Return: 0 or -ENOMEM. */
int top_k_add(struct top_k *list, const char *name, const char *tiebreak);

/* Sort @items in ascending byte order, and keep only the first @limit of them. */
void top_k_sort(struct top_k *list);
void top_k_free(struct top_k *list);
