/*
 * walk_prefetch.h: listing the directories that a walk of a tree will read next.
 *
 * The walk is expected to go depth first, in the order of the listings, as find, du, tar and rsync
 * do. A directory that it has not reached has no inode yet, so the first page of each is kept in a
 * "slot" under the directory's key. The pages count towards the listing cache's budget. Each can be
 * taken once, within a second or the ttl, whichever is shorter.
 *
 * A page knows nothing of what this mount has changed since it was requested. The caller checks.
 *
 * Threading: any thread.
 * Blocking:  walk_prefetch_peek() and walk_prefetch_take() wait for a page that is on its way.
 */
#pragma once

#include "walk_plan.h"

/* A program has read @first, the first page of the directory at the start of @path. */
void walk_prefetch_note_read(struct listing_cache *listings, const struct walk_path *path,
			     struct listing_page *first);

/* Return: a reference to the prefetched first page of the directory @key, or NULL. */
struct listing_page *walk_prefetch_peek(struct listing_cache *listings, const char *key);

/* The same, but the page leaves its slot, so that the caller can cache it with the directory. */
struct listing_page *walk_prefetch_take(struct listing_cache *listings, const char *key);

/* Drop all prefetched pages, including those that are on their way. */
void walk_prefetch_clear(struct listing_cache *listings);
