#include "memory.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "span.h"

static struct buf *take_or_evict_locked(struct cache *cache, size_t len, unsigned skip)
{
	struct buf *buf;

	while (!(buf = pool_take(cache->pool, len, skip, false)) && cache->lru)
		span_drop_locked(cache->lru);
	return buf ? buf : pool_take(cache->pool, len, skip, true);
}

struct buf *memory_try_locked(struct cache *cache, size_t len)
{
	return cache->waiters ? NULL : take_or_evict_locked(cache, len, 0);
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

		buf = take_or_evict_locked(cache, len, 0);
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

int memory_try_dirty(struct cache *cache, size_t len, bool whole_part, struct buf **out)
{
	uint64_t share = cache->mem / 4 * 3 - (whole_part ? 0 : cache->block_size);
	LOCK_GUARD(&cache->lock);

	if (cache->dirty_held + pool_extent_size(len) > share)
		return -EDQUOT;
	*out = take_or_evict_locked(cache, len, whole_part ? 1 : 2);
	if (!*out)
		return -ENOSPC;
	cache->dirty_held += (*out)->len;
	return 0;
}

int memory_take_for_commit(struct cache *cache, size_t len, struct buf **out)
{
	int ret = memory_take(cache, len, out);

	if (!ret)
		cache->dirty_held += (*out)->len;
	return ret;
}

void memory_release_dirty(struct cache *cache, size_t len)
{
	cache->dirty_held -= len;
	cache->dirty_releases++;
	event_signal(&cache->changed);
}

void memory_drain_begin(struct cache *cache)
{
	cache->draining++;
}

void memory_drain_end(struct cache *cache)
{
	cache->draining--;
	event_signal(&cache->changed);
}
