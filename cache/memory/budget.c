#include "budget.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "eviction.h"

struct buf *memory_try_locked(struct cache *cache, size_t len)
{
	struct buf *buf;

	return cache->memory_waiters || take_or_evict_locked(cache, len, 0, &buf) ? NULL : buf;
}

static int memory_take(struct cache *cache, size_t len, struct buf **out)
{
	int ret = 0;

	LOCK(&cache->lock);
	cache->memory_waiters++;
	while (!ret) {
		uint64_t seen = event_count(&cache->changed);

		ret = take_or_evict_locked(cache, len, 0, out);
		if (ret != -EAGAIN)
			break;
		UNLOCK(&cache->lock);
		/*
		 * Every store request ends by its deadline, and may then free memory. So give up
		 * only if the cache has seen no activity for twice that time-out.
		 */
		ret = event_wait(&cache->changed, seen, clock_now() + 2 * cache->timeout);
		LOCK(&cache->lock);
	}
	cache->memory_waiters--;
	UNLOCK(&cache->lock);
	if (ret != -ETIMEDOUT)
		return ret;
	log_error("no room for %zu bytes came free in the pool; raise mem=", len);
	return -ENOMEM;
}

int memory_take_pinned(struct cache *cache, size_t len, struct buf **out)
{
	int ret = memory_take(cache, len, out);

	if (!ret)
		/* Leave the pin as the only reference, so that buf_unpin() frees the extent. */
		buf_put(buf_pin(*out));
	return ret;
}

int memory_try_dirty(struct cache *cache, size_t len, bool soon_sent, struct buf **out)
{
	uint64_t share = cache->mem / 4 * 3 - (soon_sent ? 0 : cache->block_size);
	LOCK_GUARD(&cache->lock);

	if (cache->dirty_memory + pool_extent_size(len) > share)
		return -ENOMEM;
	if (take_or_evict_locked(cache, len, soon_sent ? 1 : 2, out))
		return -ENOMEM;
	cache->dirty_memory += (*out)->len;
	return 0;
}

int memory_take_for_commit(struct cache *cache, size_t len, struct buf **out)
{
	int ret = memory_take(cache, len, out);

	if (!ret)
		cache->dirty_memory += (*out)->len;
	return ret;
}

int memory_try_for_commit(struct cache *cache, size_t len, struct buf **out)
{
	LOCK_GUARD(&cache->lock);

	*out = memory_try_locked(cache, len);
	if (!*out)
		return -ENOMEM;
	cache->dirty_memory += (*out)->len;
	return 0;
}

void memory_release_dirty(struct cache *cache, size_t len)
{
	cache->dirty_memory -= len;
	cache->dirty_releases++;
	event_signal(&cache->changed);
}

void memory_free_dirty(struct cache *cache, struct buf *buf)
{
	if (buf) {
		size_t len = buf->len;

		buf_put(buf);
		memory_release_dirty(cache, len);
	}
}

void memory_writeback_begin(struct cache *cache)
{
	cache->writebacks++;
}

void memory_writeback_end(struct cache *cache)
{
	cache->writebacks--;
	event_signal(&cache->changed);
}
