#include "memory.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "span.h"

static struct buf *take_or_evict_locked(struct cache *cache, size_t len)
{
	struct buf *buf;

	while (!(buf = pool_take(cache->pool, len, false)) && cache->lru)
		span_drop_locked(cache->lru);
	return buf ? buf : pool_take(cache->pool, len, true);
}

struct buf *memory_try_locked(struct cache *cache, size_t len)
{
	return cache->waiters ? NULL : take_or_evict_locked(cache, len);
}

int memory_take(struct cache *cache, size_t len, struct buf **out)
{
	/* Whoever holds memory has it back within one request's time. */
	int64_t deadline = clock_now() + 2 * cache->timeout;
	struct buf *buf;

	pthread_mutex_lock(&cache->lock);
	cache->waiters++;
	for (;;) {
		uint64_t seen = event_count(&cache->changed);

		buf = take_or_evict_locked(cache, len);
		if (buf || clock_now() >= deadline)
			break;
		pthread_mutex_unlock(&cache->lock);
		event_wait(&cache->changed, seen, deadline);
		pthread_mutex_lock(&cache->lock);
	}
	cache->waiters--;
	pthread_mutex_unlock(&cache->lock);
	if (!buf) {
		log_error("no room for %zu bytes came free in the pool; raise mem=", len);
		return -ENOMEM;
	}
	*out = buf;
	return 0;
}

bool memory_reserve_dirty(struct cache *cache, size_t len, bool overdraw)
{
	uint64_t held = cache->dirty_held, size = pool_extent_size(len);

	do {
		if (!overdraw && held + size > cache->mem / 4 * 3)
			return false;
	} while (!atomic_compare_exchange_weak(&cache->dirty_held, &held, held + size));
	return true;
}

void memory_release_dirty(struct cache *cache, size_t len)
{
	cache->dirty_held -= pool_extent_size(len);
	cache->dirty_releases++;
	event_signal(&cache->changed);
}
