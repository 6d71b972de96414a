/*
 * list_prefetch_plan.h: deciding when to list a directory that no program has listed, and from
 * which name.
 *
 * Each lookup in a directory earns credit, and each prefetched page spends it. So a few stray
 * lookups never cause a listing, and listings add only a fraction to the number of requests.
 *
 * A program may spread its lookups over so many directories that none of them earns enough. So the
 * mount as a whole earns credit too. While it has some, a lookup that needs the store anyway may
 * ask for a whole page in place of its one name. That is never more requests, but a page is more
 * work for the store, so the mount pays for it by the entry.
 *
 * This does no I/O and reads no clock. list_prefetch.c sends the requests.
 */
#pragma once

#include "listing_page.h"

/* What a prefetched page would be good for. */
enum list_purpose {
	LIST_NOT_USEFUL,
	LIST_FOR_STORED_NAMES, /* existing files are being looked up; a page of any age helps */
	LIST_FOR_FREE_NAMES,   /* new files are being created; only a recent page helps */
	LIST_FOR_LOOKUP,       /* a lookup waits for the first page of an unlisted directory */
	LIST_FOR_RENEWAL,      /* a lookup waits for a page that replaces an expired one */
	LIST_FOR_WALK,	       /* a walk of a tree is expected to read the directory */
	LIST_FOR_NAME_WALK,    /* the same, and the walk has no use for metadata */
	LIST_FOR_READDIR,      /* a program is reading the page before it */
	LIST_FOR_MTIME,	       /* a stat waits to see whether the directory has changed */
};

enum name_kind {
	NAME_ABSENT,
	NAME_FILE,
	NAME_DIR
};

/* Count a lookup, whether or not it needs the store. */
void lookup_pattern_note_lookup(struct lookup_pattern *lookups, int64_t now);

/* A prefetch has failed. Many more lookups must come before the next one. */
void lookup_pattern_note_failure(struct lookup_pattern *lookups);

void lookup_pattern_clear(struct lookup_pattern *lookups);

/*
 * The store had to be asked about @name. Decide whether to prefetch a page, and if so, deduct its
 * cost from the directory's credit. This also drops any stale pages that are marked short_lived.
 *
 * Return: the name after which the page should start, or NULL for no prefetch. An empty name means
 * the start of the directory. The string is valid only while the lock is held.
 */
const char *list_prefetch_plan_locked(struct listing_cache *listings, struct dir_listing *listing,
				      const char *name, enum list_purpose purpose, int64_t now)
	REQUIRES(listing_lock);

/*
 * No current page covers @name, which was last seen as @expected. Decide whether its lookup should
 * fetch a page and wait for it. Return: as above; *@purpose is set unless that is NULL.
 */
const char *list_plan_for_lookup_locked(struct listing_cache *listings, struct dir_listing *listing,
					const char *name, enum name_kind expected, int64_t now,
					enum list_purpose *purpose) REQUIRES(listing_lock);

/* The same for a page that shows whether @name is free, which needs no credit. */
const char *list_plan_for_free_name_locked(struct listing_cache *listings,
					   struct dir_listing *listing, const char *name,
					   int64_t now) REQUIRES(listing_lock);

/* Deduct the cost of a prefetched page from the mount's credit. @page is NULL after a failure. */
void list_plan_charge_locked(struct listing_cache *listings, enum list_purpose purpose,
			     const struct listing_page *page) REQUIRES(listing_lock);
