/*
 * listing_cache.h: a cache of the pages that LIST requests have returned.
 *
 * Cached pages answer lookups without a request, and tell the prefetcher which entries come next.
 * All directories share one memory budget, and the least recently used page is evicted first.
 *
 * Threading: any thread. The listing cache's lock is taken after the namespace's lock, and before
 *            the locks of the data cache.
 * Blocking:  only listing_cache_fini() waits.
 */
#pragma once

#include "list_prefetch_plan.h"

void listing_cache_init(struct listing_cache *listings, struct store *store, struct cache *cache,
			int64_t ttl, size_t size_max, bool with_meta);

/* Wait for the prefetch requests in flight. Every directory's listing must have been cleared. */
void listing_cache_fini(struct listing_cache *listings);

size_t listing_cache_size(struct listing_cache *listings); /* in bytes */

/* Cache @page, which a program has read. The caller keeps its reference. */
void listing_add(struct listing_cache *listings, struct dir_listing *listing,
		 struct listing_page *page);

/* Drop a reference to @page, which may be NULL. */
void listing_put_page(struct listing_cache *listings, struct listing_page *page);

/* Cache an empty listing for a new directory, which is known to have been absent at @asked_at. */
void listing_add_empty(struct listing_cache *listings, struct dir_listing *listing,
		       const char *dir_key, int64_t asked_at);

/* Drop all the pages of a directory, including one that is still being prefetched. */
void listing_clear(struct listing_cache *listings, struct dir_listing *listing);

/* What the cached pages say about one name. */
struct listed_name {
	enum name_kind kind;
	int64_t asked_at;	    /* when the oldest of the pages consulted was requested */
	struct store_object object; /* if it is a file */
	bool has_bare_key;	    /* it is a directory, and an empty object has the same name */
	bool has_one_key;	    /* it is a directory, and no key but "name/" has the name */
	bool from_index;	    /* the answer may be much older than @asked_at */
	bool speculative;	    /* the answer rests on a page that no program asked for */
};

/*
 * Look @name up in the cached pages, however old they are. Each call counts as a lookup towards
 * prefetching the directory's listing. Return: whether the pages give an answer.
 */
bool listing_find(struct listing_cache *listings, struct dir_listing *listing, const char *name,
		  struct listed_name *out);

/*
 * Answer as a HEAD of the file @name would, from a cached page of any age. Return: whether a page
 * has that file with its metadata. If so, the caller frees @out->meta.
 */
bool listing_head_file(struct listing_cache *listings, struct dir_listing *listing,
		       const char *name, struct head_result *out);

/*
 * The same for a directory's marker, given the directory's first page. If the page shows that there
 * is no marker, @out->result is -ENOENT.
 */
bool listing_head_marker(struct listing_page *first, struct head_result *out);

/* Return: a reference to the cached first page of a directory, or NULL. */
struct listing_page *listing_get_first(struct listing_cache *listings, struct dir_listing *listing);

/* Whether @entry is an empty object whose name ends in FOLDER_SUFFIX. */
bool is_folder_marker(const struct store_entry *entry);
