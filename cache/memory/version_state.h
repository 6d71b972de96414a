/* version_state.h: struct version, which object_version.h and cached_extent.h operate on. */
#pragma once

#include "cache_state.h"

LOCK_CLASS(version_lock);

struct version {
	struct cache *cache;
	uint64_t stamp;		    /* no other version on this mount has had this number */
	struct store_object object; /* set before anybody reads from this version */
	atomic_bool gone;	 /* the store has said that the key no longer holds this version */
	atomic_bool unread;	 /* a fetch has been started since a file handle last read */
	atomic_bool open_waited; /* an open waits for its data, in place of the next read */

	/*
	 * Its ID in a versioned bucket, by which it can still be read once it is @gone; or NULL. It
	 * is set at most once.
	 */
	char *_Atomic id;

	/* Set along with @object, if its stored metadata cannot be relied on to give it; or NULL.
	 */
	struct ancestry *ancestry;

	/*
	 * An earlier version whose bytes this one begins with, and under whose name the disk cache
	 * may have them. It is set along with @object, and is NULL if there is none.
	 */
	struct store_object *cached_as;

	/* All bytes before this offset have had a fetch. It changes only under the cache's lock. */
	_Atomic uint64_t fetched_to;
	atomic_uint disk_writes; /* fetches whose data has yet to reach the disk cache */
	atomic_uint refs;

	/* No thread holds the locks of two versions at once. */
	struct version_lock lock;
	void *extents GUARDED_BY(version_lock); /* a tsearch(3) tree of its cached extents */

	/* The metadata from a GET of the whole object, kept until version_take_meta(). */
	struct fields meta GUARDED_BY(version_lock);
	bool has_meta GUARDED_BY(version_lock);

	/*
	 * The object's modification time from the same GET as @meta, or 0. It is set under the
	 * lock. object_prefetch.c reads it without the lock, which is safe because the version's
	 * only fetch has ended by then.
	 */
	time_t meta_time;

	char key[];
};
