/*
 * cache.h: the memory that all files share. file.h has the files.
 *
 * Threading: any thread.
 * Blocking:  create and destroy sleep.
 */
#pragma once

#include "transport/store.h"

#define CACHE_PART_MIN (5 * MIB) /* what S3 asks of all parts but the last */
#define CACHE_PART_MAX STORE_TOKEN_MAX
#define CACHE_PART_UNIT MIB

struct cache;

struct cache_config {
	struct store *store; /* borrowed, as is the fabric */
	struct fabric *fabric;
	uint64_t mem;	    /* at least cache_min_mem() */
	uint64_t part_size; /* within the limits above, and a multiple of the unit */
	int64_t timeout;    /* the longest wait for memory */
};

struct cache_status {
	uint64_t pool_bytes, registered_bytes, pool_used_bytes, quarantined_bytes, fences;
	uint64_t dirty_bytes; /* written, and not yet committed */
};

uint64_t cache_min_mem(uint64_t part_size);

int cache_create(const struct cache_config *config, struct cache **out, struct err *err);

/* Every file must be gone. Waits for read-ahead that is still under way. */
void cache_destroy(struct cache *cache);

void cache_status(struct cache *cache, struct cache_status *out);
