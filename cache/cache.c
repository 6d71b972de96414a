/* Setting the cache up and taking it down. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/thread.h"
#include "memory.h"

enum {
	MIN_BLOCKS = 4,
	UPLOAD_THREADS = 64
};

uint64_t cache_min_mem(uint64_t part_size)
{
	return MIN_BLOCKS * pool_extent_size(part_size);
}

/* Large enough for the grid's largest part, if the pool can have several blocks of that size. */
static size_t choose_block_size(const struct cache *cache)
{
	size_t useful = pool_extent_size(MIN(grid_largest_part(cache->grid), CACHE_PART_MAX));

	return MIN(useful, (size_t)1 << log2_floor(cache->mem / MIN_BLOCKS));
}

int cache_create(const struct cache_config *config, struct cache **out, struct err *err)
{
	struct cache *cache = calloc(1, sizeof(*cache));
	int ret;

	if (!cache)
		return err_nomem(err);
	cache->store = config->store;
	cache->grid.first_size = config->part_size;
	cache->mem = config->mem;
	cache->timeout = config->timeout;
	cache->block_size = choose_block_size(cache);
	cache->file_size_max = grid_limit(cache->grid, cache->block_size);
	event_init(&cache->changed);
	pthread_mutex_init(&cache->lock, NULL);
	ret = workq_create("upload", UPLOAD_THREADS, &cache->uploaders);
	if (ret)
		err_format(err, "cannot start a thread");
	else
		ret = pool_create(config->fabric, cache->mem, cache->block_size, &cache->changed,
				  &cache->pool, err);
	if (ret) {
		cache_destroy(cache);
		return ret;
	}
	*out = cache;
	return 0;
}

static bool fetching(struct cache *cache)
{
	LOCK_GUARD(&cache->lock);

	return cache->fetches > 0;
}

void cache_destroy(struct cache *cache)
{
	for (uint64_t seen; seen = event_count(&cache->changed), fetching(cache);)
		event_wait(&cache->changed, seen, FOREVER);
	if (cache->uploaders)
		workq_destroy(cache->uploaders);
	if (cache->pool)
		pool_destroy(cache->pool);
	pthread_mutex_destroy(&cache->lock);
	event_fini(&cache->changed);
	free(cache);
}

void cache_status(struct cache *cache, struct cache_status *out)
{
	struct pool_usage usage;

	pool_usage(cache->pool, &usage);
	*out = (struct cache_status){
		.pool_bytes = usage.size,
		.registered_bytes = usage.registered,
		.pool_used_bytes = usage.used,
		.quarantined_bytes = usage.quarantined,
		.fences = usage.fences,
		.dirty_bytes = cache->dirty_bytes,
	};
}
