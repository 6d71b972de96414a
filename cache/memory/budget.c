#include "budget.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "cached_extent.h"

/* The oldest span's block gives way first, or a large extent would cost pages all over the pool. */
static int evict_from_one_block_locked(struct cache *cache, struct cached_extent *oldest,
				       size_t len, unsigned skip, struct buf **out)
{
	unsigned block = buf_block_index(oldest->buf);
	int ret = -EAGAIN;

	for (struct cached_extent *extent = oldest, *following; extent && ret == -EAGAIN;
	     extent = following) {
		following = extent->next;
		if (buf_block_index(extent->buf) != block)
			continue;
		cached_extent_drop_locked(extent);
		ret = pool_take(cache->pool, len, skip, out);
	}
	return ret;
}

/* Return: as pool_take(). */
static int take_or_evict_locked(struct cache *cache, size_t len, unsigned skip, struct buf **out)
{
	int ret = pool_take(cache->pool, len, skip, out);

	while (ret == -EAGAIN) {
		struct cached_extent *oldest = cache->lru;

		while (oldest && buf_block_index(oldest->buf) < skip)
			oldest = oldest->next;
		if (!oldest)
			break;
		ret = evict_from_one_block_locked(cache, oldest, len, skip, out);
	}
	return ret;
}

struct buf *memory_try_locked(struct cache *cache, size_t len)
{
	struct buf *buf;

	return cache->memory_waiters || take_or_evict_locked(cache, len, 0, &buf) ? NULL : buf;
}

static int memory_take(struct cache *cache, size_t len, struct buf **out)
{
	int ret = 0;

	pthread_mutex_lock(&cache->lock);
	cache->memory_waiters++;
	while (!ret) {
		uint64_t seen = event_count(&cache->changed);

		ret = take_or_evict_locked(cache, len, 0, out);
		if (ret != -EAGAIN)
			break;
		pthread_mutex_unlock(&cache->lock);
		/* Requests end by their deadlines, so only a pool at a standstill is hopeless. */
		ret = event_wait(&cache->changed, seen, clock_now() + 2 * cache->timeout);
		pthread_mutex_lock(&cache->lock);
	}
	cache->memory_waiters--;
	pthread_mutex_unlock(&cache->lock);
	if (ret != -ETIMEDOUT)
		return ret;
	log_error("no room for %zu bytes came free in the pool; raise mem=", len);
	return -ENOMEM;
}

int memory_take_pinned(struct cache *cache, size_t len, struct buf **out)
{
	int ret = memory_take(cache, len, out);

	if (!ret)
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
