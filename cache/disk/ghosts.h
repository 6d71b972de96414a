/*
 * ghosts.h: a memory of evicted blocks, of a fixed size, which shows that a workload has changed.
 *
 * A block that had to be fetched again has proved a better claim than one that has lain idle for
 * much longer than it was away. Each such return lets one idle block be evicted, however hot.
 *
 * Times are those of files, in nanoseconds. No locking.
 */
#pragma once

#include "cache_dir.h"

#define GHOST_SLOTS (1 << 15)

struct ghosts { /* zeroed, it is empty */
	struct ghost {
		uint64_t id;
		int64_t used_at;
	} slots[GHOST_SLOTS];

	/* So many blocks may go, of those that were last used before this time. */
	uint64_t due;
	int64_t idle_before;
};

/* @capacity is the cache's, in blocks. Of a large cache, only a sample of names is remembered. */
void ghosts_note_evicted(struct ghosts *ghosts, uint64_t capacity, const struct cache_name *name,
			 int64_t used_at);
void ghosts_note_added(struct ghosts *ghosts, uint64_t capacity, const struct cache_name *name,
		       int64_t now);

/* Whether a block that was last used at @used_at is to go. If so, that settles one return. */
bool ghosts_condemn(struct ghosts *ghosts, int64_t used_at);
