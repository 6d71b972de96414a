/*
 * object_version.h: one immutable version of an object, and the clean data that is cached of it.
 *
 * A version that is still being uploaded has no ETag yet. Its cached data is the parts that have
 * been uploaded, and if one of those is evicted, it cannot be fetched again before the commit.
 *
 * Ownership: reference counted.
 * Threading: any thread.
 * Blocking:  none of these functions sleeps.
 */
#pragma once

#include "cache_state.h"

struct version {
	struct cache *cache;
	struct store_object object; /* set before anybody reads from this version */
	atomic_bool gone;	    /* the store has said that it no longer holds this version */
	atomic_bool unread;	    /* a fetch has been started since a file handle last read */

	/* Guarded by the cache's lock. */
	unsigned refs GUARDED_BY(cache_lock);
	void *extents GUARDED_BY(cache_lock); /* a tsearch(3) tree of its cached extents */
	pthread_cond_t extent_completed;

	/* The metadata from a GET of the whole object, kept until version_take_meta(). */
	struct fields meta GUARDED_BY(cache_lock);
	bool has_meta GUARDED_BY(cache_lock);

	/*
	 * The object's modification time from the same GET as @meta, or 0. It is set under the
	 * cache's lock. object_prefetch.c reads it without the lock, which is safe because the
	 * version's only fetch has ended by then.
	 */
	time_t meta_time;

	char key[];
};

struct version *version_create(struct cache *cache, const char *key); /* NULL if out of memory */
struct version *version_get(struct version *version);
void version_put(struct version *version); /* accepts NULL */
void version_put_locked(struct version *version) REQUIRES(cache_lock);

/*
 * Cache @buf as the data of @range, no part of which may be cached already. The version takes
 * ownership of @buf.
 */
void version_add_extent(struct version *version, struct range range, struct buf *buf);

/*
 * Return: the buffer that version_add_extent() cached for @range, pinned; or NULL if it has been
 * evicted.
 */
struct buf *version_pin_extent(struct version *version, struct range range);

/*
 * Move the cached extents of @version to @to, which must have the same contents. Extents that are
 * in use stay behind. Return: whether @to gained any.
 */
bool version_move_extents(struct version *to, struct version *version);

/* Drop the cached extents that overlap @range. Nobody may be reading from the version. */
void version_drop_extents(struct version *version, struct range range);

/* Move the metadata that came with a GET to @out. Return: whether there was any. */
bool version_take_meta(struct version *version, struct fields *out);
