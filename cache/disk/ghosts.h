/*
 * ghosts.h: a fixed-size table of recently evicted blocks ("ghosts"), which lets eviction notice
 * that the workload has changed.
 *
 * A ghost hit is an evicted block that had to be fetched again. Say that its two uses were a time T
 * apart. It then deserves the space more than a cached block that has been idle for much longer
 * than T. So each ghost hit earns a credit to evict one such idle block, whatever its hit count.
 *
 * Times are file timestamps, in nanoseconds. The caller does the locking.
 */
#pragma once

#include "cache_dir.h"

#define GHOST_SLOTS (1 << 15)

struct ghosts { /* all zeros is an empty table */
	struct ghost {
		uint64_t id;
		int64_t used_at;
	} slots[GHOST_SLOTS];

	/* Each credit allows the eviction of one block that was last used before @idle_before. */
	uint64_t credits;
	int64_t idle_before;
};

/*
 * Record that a block has left or entered the cache. @capacity is the size of the cache in blocks.
 * If the cache is large, only a sample of the names is remembered.
 */
void ghosts_record_evicted(struct ghosts *ghosts, uint64_t capacity, const struct cache_name *name,
			   int64_t used_at);
void ghosts_record_added(struct ghosts *ghosts, uint64_t capacity, const struct cache_name *name,
			 int64_t now);

/* Whether to evict a block that was last used at @used_at. Saying yes uses up one credit. */
bool ghosts_should_evict(struct ghosts *ghosts, int64_t used_at);
