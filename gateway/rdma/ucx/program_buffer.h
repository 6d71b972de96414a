/*
 * program_buffer.h: a buffer of a program on this host, which a segment token names.
 *
 * Threading: any thread.
 */
#pragma once

#include "base/err.h"
#include "base/shared_segment.h"
#include "common/fair_semaphore.h"
#include "rdma/common/conn_cache.h"
#include "rdma/ucx/shm_segment.h"

struct program_buffer {
	struct conn_cache_entry entry;
	struct fair_share share; /* counts the bounce buffers that its transfers hold */

	/* The first user sets this, under @entry.lock. After that it does not change. */
	struct shm_segment segment;
};

/* Take a reference to the buffer @name, and attach it unless that has been done. This may sleep. */
int program_buffer_get(struct conn_cache *cache, const struct segment_name *name,
		       struct program_buffer **out, struct err *err);

/* The callback of the cache. */
void program_buffer_destroy(struct conn_cache_entry *entry);
