#include "budget.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/thread.h"
#include "eviction.h"

/* Allocate without joining the queue. The first block is left to those who are in it. */
static int take_unqueued_locked(struct cache *cache, size_t len, struct buf **out)
	REQUIRES(cache_lock)
{
	return take_or_evict_locked(cache, len, cache->memory_queue.waiters ? 1 : 0, out);
}

struct buf *memory_try_locked(struct cache *cache, size_t len)
{
	struct buf *buf;

	return take_unqueued_locked(cache, len, &buf) ? NULL : buf;
}

struct buf *memory_try_readahead_locked(struct cache *cache, size_t len)
{
	struct buf *buf;

	if (cache->readahead_in_flight + pool_extent_size(len) > cache->mem / 2)
		return NULL;
	buf = memory_try_locked(cache, len);
	if (buf)
		cache->readahead_in_flight += buf->len;
	return buf;
}

void memory_readahead_ended_locked(struct cache *cache, size_t len)
{
	cache->readahead_in_flight -= pool_extent_size(len);
}

void memory_transfer_begin(struct cache *cache)
{
	cache->memory_queue.transfers++;
}

void memory_transfer_end(struct cache *cache)
{
	cache->memory_queue.moved_at = clock_now();
	cache->memory_queue.transfers--;
}

/* Return: when @waiter gives up, unless data moves before then. */
static int64_t deadline_of(const struct cache *cache, const struct memory_waiter *waiter,
			   int64_t now)
{
	const struct memory_queue *queue = &cache->memory_queue;
	int64_t moved_at = queue->transfers ? now : queue->moved_at;

	return clock_add(MAX(waiter->since, moved_at), 2 * cache->timeout);
}

/* Wait for the extent of @waiter, which is first in the queue. */
static int await_extent(struct cache *cache, const struct memory_waiter *waiter, struct buf **out)
{
	for (;;) {
		uint64_t seen = event_count(&cache->changed);
		int64_t now = clock_now(), deadline = deadline_of(cache, waiter, now);
		int ret;

		LOCK(&cache->lock);
		ret = take_or_evict_locked(cache, waiter->len, 0, out);
		UNLOCK(&cache->lock);
		if (!ret)
			cache->memory_queue.moved_at = clock_now();
		if (ret != -EAGAIN)
			return ret;
		if (now >= deadline)
			break;
		event_wait(&cache->changed, seen, deadline);
	}
	log_error("no room for %zu bytes came free in the pool; raise mem=", waiter->len);
	return -ENOMEM;
}

/* This job is started by the first waiter, and ends when the queue is empty. */
static void serve_queue(struct work *work)
{
	struct cache *cache = container_of(work, struct cache, memory_queue.work);
	struct memory_waiter *waiter, *following;

	LOCK(&cache->lock);
	waiter = cache->memory_queue.waiters;
	UNLOCK(&cache->lock);
	for (; waiter; waiter = following) {
		struct buf *buf;
		int ret = await_extent(cache, waiter, &buf);

		LOCK(&cache->lock);
		DL_DELETE(cache->memory_queue.waiters, waiter);
		following = cache->memory_queue.waiters;
		UNLOCK(&cache->lock);
		waiter->ready(waiter, buf, ret);
	}
}

int memory_request(struct cache *cache, struct memory_waiter *waiter, struct buf **out)
{
	struct memory_queue *queue = &cache->memory_queue;
	LOCK_GUARD(&cache->lock);
	int ret = take_unqueued_locked(cache, waiter->len, out);

	if (ret != -EAGAIN)
		return ret;
	if (!queue->waiters) {
		queue->work.run = serve_queue;
		workq_add(queue->thread, &queue->work);
	}
	waiter->since = clock_now();
	DL_APPEND(queue->waiters, waiter);
	return -EINPROGRESS;
}

struct sleeping_waiter {
	struct memory_waiter waiter;
	sem_t woken;
	struct buf *buf;
	int result;
};

static void wake_sleeper(struct memory_waiter *waiter, struct buf *buf, int result)
{
	struct sleeping_waiter *sleeper = container_of(waiter, struct sleeping_waiter, waiter);

	sleeper->buf = buf;
	sleeper->result = result;
	sem_post(&sleeper->woken);
}

static int memory_take(struct cache *cache, size_t len, struct buf **out)
{
	struct sleeping_waiter sleeper = { .waiter = { .len = len, .ready = wake_sleeper } };
	int ret;

	sem_init(&sleeper.woken, 0, 0);
	ret = memory_request(cache, &sleeper.waiter, out);
	if (ret == -EINPROGRESS) {
		semaphore_wait(&sleeper.woken);
		*out = sleeper.buf;
		ret = sleeper.result;
	}
	sem_destroy(&sleeper.woken);
	return ret;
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
