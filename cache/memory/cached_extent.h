/*
 * cached_extent.h: one byte range of an object version, in the pool or being fetched into it.
 *
 * The cached extents of a version never overlap. An extent with no users is on the cache's LRU
 * list, and may be evicted whenever the cache's lock is released.
 *
 * Threading: hold the cache's lock to call any function or use any field. As an exception, the
 *            fetch that is filling an extent reads @version without the lock, since that does not
 *            change while the extent has users.
 */
#pragma once

#include "cache_state.h"

struct version;

struct cached_extent {
	struct version *version;
	struct range range;
	struct buf *buf;

	/*
	 * -EINPROGRESS while it is being fetched, and 0 once it has its data. Any other value is
	 * the error of the fetch, and the extent has then been removed from its version.
	 */
	int state GUARDED_BY(cache_lock);

	/* Counts the fetch that is filling the extent, and the readers that wait for that fetch. */
	unsigned users GUARDED_BY(cache_lock);
	struct cached_extent *prev, *next; /* in the LRU list */
};

/* Return: any cached extent that overlaps @range, or NULL. */
struct cached_extent *cached_extent_find_locked(struct version *version, struct range range)
	REQUIRES(cache_lock);

/* Return: the cached extent with the lowest offset among those that overlap @range, or NULL. */
struct cached_extent *cached_extent_first_locked(struct version *version, struct range range)
	REQUIRES(cache_lock);

/*
 * Add an extent for @range to @version. The extent starts in the state -EINPROGRESS, with one user,
 * and takes ownership of @buf. Return: NULL if malloc() fails, and @buf has then been freed.
 */
struct cached_extent *cached_extent_add_locked(struct version *version, struct range range,
					       struct buf *buf) REQUIRES(cache_lock);

/* Record the result of the extent's fetch, and wake the readers that wait for it. */
void cached_extent_complete_locked(struct cached_extent *extent, int result) REQUIRES(cache_lock);

/* Add or remove a user. An extent that has users is not evicted. */
void cached_extent_hold_locked(struct cached_extent *extent) REQUIRES(cache_lock);
void cached_extent_release_locked(struct cached_extent *extent) REQUIRES(cache_lock);

/*
 * Move an extent that has no users to the version @to. Return: false if the extent was freed
 * instead, because @to already caches some of its range or malloc() failed.
 */
bool cached_extent_transfer_locked(struct cached_extent *extent, struct version *to)
	REQUIRES(cache_lock);

/* Free an extent that has no users. Its buffer stays allocated until the last pin is dropped. */
void cached_extent_drop_locked(struct cached_extent *extent) REQUIRES(cache_lock);
