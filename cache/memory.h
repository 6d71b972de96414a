/*
 * memory.h: who gets the pool.
 *
 * Clean pages give way to anyone. Unsaved data may hold three quarters, which leaves room for
 * reads and for commits. Read-ahead takes what is free or clean, and never waits.
 *
 * Lock order: a file's or an upload's lock, then the cache's, then the pool's.
 */
#pragma once

#include "base/workq.h"
#include "cache/cache.h"
#include "plan.h"
#include "pool.h"

struct cache {
	struct store *store;
	struct pool *pool;
	struct workq *uploaders;
	struct grid grid;
	uint64_t mem, file_size_max;
	int64_t timeout;

	/* Signalled when memory is freed or turns clean, and when a fetch or an upload ends. */
	struct event changed;

	_Atomic uint64_t dirty_bytes;
	_Atomic uint64_t dirty_held, dirty_releases; /* of whole extents */
	atomic_uint draining; /* uploads under way, which will release some */

	pthread_mutex_t lock; /* guards the rest, all versions and all streams */
	struct span *lru;     /* clean and idle, the oldest first */
	unsigned waiters, fetches, streams;
};

/* Return: an extent, or NULL if that would take waiting or somebody else waits. */
struct buf *memory_try_locked(struct cache *cache, size_t len);

/* Wait for an extent. Hold none that others may be waiting for. Return: 0 or -ENOMEM. */
int memory_take(struct cache *cache, size_t len, struct buf **out);

/*
 * Count an extent for @len bytes as unsaved data. If that would pass their share, fail, unless
 * it is for a commit that has no other way to go on.
 */
bool memory_reserve_dirty(struct cache *cache, size_t len, bool overdraw);
void memory_release_dirty(struct cache *cache, size_t len);
