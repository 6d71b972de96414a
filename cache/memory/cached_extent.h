/*
 * cached_extent.h: one byte range of an object version, in the pool or being fetched into it.
 *
 * The cached extents of a version never overlap. One that has its data is on the cache's eviction
 * list (eviction.h).
 *
 * Ownership: an extent that is being fetched belongs to its fetch. Any other may be evicted as soon
 *            as neither lock is held, so a reader pins the buffer and forgets the extent.
 * Threading: the version's lock is enough to find an extent and to read from it. Adding or removing
 *            one takes the cache's lock first.
 */
#pragma once

#include "cache_state.h"
#include "version_state.h"

/* A reader's place in the queue of an extent that is being fetched. It is the reader's memory. */
struct extent_waiter {
	/* Runs exactly once, under no lock. If @result is 0, @buf is pinned for this waiter. */
	void (*done)(struct extent_waiter *waiter, struct buf *buf, int result);
	struct extent_waiter *next;
};

struct cached_extent {
	struct version *version;
	struct range range;
	struct buf *buf GUARDED_BY(version_lock); /* NULL while it is being fetched */
	struct extent_waiter *waiters GUARDED_BY(version_lock);

	/* Readers set these two under the version's lock, and eviction reads them without it. */
	_Atomic uint64_t unread; /* how many more bytes are expected to be read from it */
	atomic_bool referenced;	 /* it has been read again since eviction last looked */

	int64_t arrived GUARDED_BY(cache_lock); /* when it got its data, by clock_now() */
	struct cached_extent *prev, *next;	/* in the eviction list */

	/*
	 * For the status: a bit for each 4 KiB page that has been read or did not come from the
	 * store, and the number of bytes in the other pages.
	 */
	uint64_t never_read GUARDED_BY(version_lock);
	uint8_t used_pages[];
};

/* Return: any cached extent that overlaps @range, or NULL. */
struct cached_extent *cached_extent_find_locked(struct version *version, struct range range)
	REQUIRES(version_lock);

/* Return: the cached extent with the lowest offset among those that overlap @range, or NULL. */
struct cached_extent *cached_extent_first_locked(struct version *version, struct range range)
	REQUIRES(version_lock);

/* Record, for eviction and the status, that the bytes @range of @extent are being read. */
void cached_extent_touch_locked(struct cached_extent *extent, struct range range)
	REQUIRES(version_lock);

/* Add an extent with no data yet for @range, which must be uncached. Return: NULL without memory.
 */
struct cached_extent *cached_extent_add_locked(struct version *version, struct range range,
					       uint64_t unread) REQUIRES(cache_lock)
	REQUIRES(version_lock);

/*
 * Give the extent its data, and the ownership of @buf. If @buf is NULL, the fetch has failed, and
 * the extent is freed. @fetched is the part that came from the store. Return: its waiters, for the
 * caller to tell.
 */
struct extent_waiter *cached_extent_complete_locked(struct cached_extent *extent, struct buf *buf,
						    struct range fetched) REQUIRES(cache_lock)
	REQUIRES(version_lock);

/* Take an extent that has its data out of its version. It must then be attached to another. */
void cached_extent_detach_locked(struct cached_extent *extent) REQUIRES(cache_lock)
	REQUIRES(version_lock);

/*
 * Add a detached extent to @version. Return: false if the extent was freed instead, because
 * @version already caches some of its range or malloc() failed.
 */
bool cached_extent_attach_locked(struct cached_extent *extent, struct version *version)
	REQUIRES(cache_lock) REQUIRES(version_lock);

/* Free an extent that has its data. Its buffer stays allocated until the last pin is dropped. */
void cached_extent_drop_locked(struct cached_extent *extent) REQUIRES(cache_lock)
	REQUIRES(version_lock);

/* Make an extent that has its data end at @end, which is a multiple of 4 KiB inside it. */
void cached_extent_trim_locked(struct cached_extent *extent, uint64_t end) REQUIRES(cache_lock)
	REQUIRES(version_lock);
