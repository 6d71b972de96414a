/* page.h: the inside of a listing. All is under the listings' lock. */
#pragma once

#include "listing_cache.h"

#define WALK_PAUSE_MAX SEC

struct page_slot {
	uint64_t number;

	/* ahead.c: what has come for it and has not been taken, and what is being asked. */
	struct head *head;
	struct version *pages;
	uint8_t under_way;
	bool declined; /* its prefetch has been, since it was last opened */

	/* walk.c */
	uint8_t run;	    /* how many entries before it were wanted in their order */
	uint32_t wanted_as; /* the listing's count then */
	int64_t wanted_at;
};

struct page {
	struct listing *listing; /* NULL once it has been dropped */
	unsigned refs;		 /* the listing's, and those of its requests and waiters */
	size_t size;
	int64_t asked_at;
	char *dir_key, *after;
	bool last;
	bool scouted;	   /* no program has listed it */
	bool passing;	   /* it was listed for its gaps, and is of no use once it is stale */
	unsigned refusals; /* of the versions that it names */

	size_t count;
	struct store_entry *entries;
	struct page_slot *slots; /* one for each entry */

	struct page *prev, *next, *lru_prev, *lru_next;
};

struct spot {
	struct page *page;
	size_t index;
};

static inline struct page_slot *slot_at(struct spot spot)
{
	return &spot.page->slots[spot.index];
}

static inline const struct store_entry *entry_at(struct spot spot)
{
	return &spot.page->entries[spot.index];
}

/* Needs no lock. As for listing_add(). Return: NULL without memory, or if it tells nothing. */
struct page *page_create(const char *dir_key, const char *after, struct store_page *from,
			 int64_t asked_at);
void page_add_locked(struct listings *all, struct listing *listing, struct page *page);
void page_drop_locked(struct listings *all, struct listing *listing, struct page *page);

/* Return: the newest page that has the entry @name, or shows it absent; or no page. */
struct spot page_find_locked(struct listings *all, struct listing *listing, const char *name,
			     bool *found);

/* Count @change bytes more, and drop pages as need be. */
void page_charge_locked(struct listings *all, struct page *page, ssize_t change);
void page_put_locked(struct page *page);
void listings_end_request_locked(struct listings *all);

/* scout.c: a name has been looked up; the listing is being cleared. */
void scout_credit_locked(struct listing *listing);
void scout_recall_locked(struct listing *listing);
