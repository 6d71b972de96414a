/*
 * list_prefetch.h: listing a directory in the background, when a program looks up its names one by
 * one without having listed it.
 *
 * While a prefetched page of the listing is recent, it shows which names are free, so creating a
 * file takes no request but its PUT. At any age it gives the size and ETag of each file, so a
 * single GET can serve as both the lookup and the read.
 *
 * One page also confirms up to a thousand subdirectories, or files if the store lists metadata. So
 * when many lookups find that their pages have expired, they fetch those pages again.
 *
 * Threading: any thread.
 * Blocking:  only the functions that say so wait for a page.
 */
#pragma once

#include "list_prefetch_plan.h"

/* The store had to be asked about @name. If that keeps happening, list the names around it. */
void list_prefetch_after_lookup(struct listing_cache *listings, struct dir_listing *listing,
				const char *dir_key, const char *name, enum list_purpose purpose);

/* Reset the directory's lookup pattern. If a prefetch is in flight, its reply will be discarded. */
void list_prefetch_cancel_locked(struct dir_listing *listing) REQUIRES(listing_lock);

/* A lookup has found its name, in a listing or in the store. */
void list_prefetch_note_found(struct listing_cache *listings);

/* Whether list_prefetch_note_found() has been called within the last PATTERN_TIMEOUT. */
bool list_prefetch_is_busy(struct listing_cache *listings);

/*
 * No current page covers @name, which was last seen as @expected. If that is likely to pay, fetch
 * the page, or wait for another lookup that does. The directory's marker is a file whose name is
 * empty. Return: whether a page may have arrived.
 */
bool list_prefetch_for_lookup(struct listing_cache *listings, struct dir_listing *listing,
			      const char *dir_key, const char *name, enum name_kind expected);

/*
 * Prepare to prefetch the page that follows the name @after. @listing must have no prefetch in
 * flight. Return: a request that counts as in flight, and must be submitted without the lock; or
 * NULL if @after is NULL or memory is short.
 */
struct list_request *list_prefetch_prepare_locked(struct listing_cache *listings,
						  struct dir_listing *listing, const char *dir_key,
						  const char *after, enum list_purpose purpose)
	REQUIRES(listing_lock);
void list_prefetch_submit(struct list_request *request); /* which may be NULL */

/*
 * Prepare a request for a page that shows whether @name is free, unless a recent one does. This
 * needs no credit. Return: NULL, or a request for list_prefetch_submit().
 */
struct list_request *list_prefetch_prepare_free_names(struct listing_cache *listings,
						      struct dir_listing *listing,
						      const char *dir_key, const char *name);

/* Wait for the directory's page that is on its way, if any. Return: false if it is slow. */
bool list_prefetch_wait(struct listing_cache *listings, const struct dir_listing *listing);

/* Fetch the directory's first page unless another is on its way, and wait for up to a second. */
void list_prefetch_first_page(struct listing_cache *listings, struct dir_listing *listing,
			      const char *dir_key);

/*
 * Request the page at @cursor, which follows the name @after, while a program reads the page before
 * it. @holder belongs to the reader and must be empty. It keeps the request, and then the page,
 * until that is taken or listing_clear() is called.
 */
void list_prefetch_next_page(struct listing_cache *listings, struct dir_listing *holder,
			     const char *dir_key, const char *after, const char *cursor,
			     bool with_meta);

/* Wait for that request to end, and empty @holder. Return: a reference to the page, or NULL. */
struct listing_page *list_prefetch_take_next_page(struct listing_cache *listings,
						  struct dir_listing *holder);
