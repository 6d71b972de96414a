/*
 * segment_cache.h: the programs' segments that the daemon has attached.
 *
 * A segment is attached when a read names it, and detached once no read has used it for a second.
 * That one rule covers a buffer that is freed, a program that exits, is killed or calls exec(), and
 * a model that has been loaded and need not stay pinned.
 *
 * Ownership: entries are reference counted.
 * Threading: any thread.
 * Blocking:  only segment_cache_put() and segment_cache_bytes() never sleep.
 */
#pragma once

#include "program_memory.h"

struct segment_cache;

enum segment_use {
	SEGMENT_QUEUE,
	SEGMENT_BUFFER, /* these are registered with the fabric */
};

/* One user may have @user_limit bytes attached. @fabric is borrowed. */
int segment_cache_create(struct fabric *fabric, uint64_t user_limit, struct segment_cache **out);
void segment_cache_destroy(struct segment_cache *cache); /* no entry may be in use */

/* Return: 0; -EDQUOT if the user's limit is taken up by segments in use; or why attaching failed.
 */
int segment_cache_get(struct segment_cache *cache, const struct direct_caller *caller,
		      const struct segment_name *name, enum segment_use use,
		      struct program_memory **out);
void segment_cache_put(struct segment_cache *cache, struct program_memory *memory); /* or NULL */

/* Return: the size of all the segments that are attached. */
uint64_t segment_cache_bytes(struct segment_cache *cache);
