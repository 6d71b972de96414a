/* page.h: the inside of a listing. All is under the listings' lock. */
#pragma once

#include "listing.h"

struct page_slot {
	uint64_t number;
	struct head *head; /* -EINPROGRESS while it is under way; NULL once it has been taken */
	bool asked;	   /* a page has no entry asked for twice */
};

struct page {
	struct listing *listing; /* NULL once it has been dropped */
	unsigned refs;		 /* the listing's, and its HEADs' */
	size_t size;
	int64_t asked_at;
	char *dir_key, *after;
	bool last;

	size_t count;
	struct store_entry *entries;
	struct page_slot *slots; /* one for each entry */

	struct page *prev, *next, *lru_prev, *lru_next;
};

struct spot {
	struct page *page;
	size_t index;
};

/* Return: the newest page that has the entry @name, or shows it absent; or no page. */
struct spot page_find_locked(struct listings *all, struct listing *listing, const char *name,
			     bool *found);

/* Count @change bytes more, and drop pages as need be. */
void page_charge_locked(struct listings *all, struct page *page, ssize_t change);
void page_put_locked(struct page *page);
