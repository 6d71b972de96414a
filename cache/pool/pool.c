#include "pool.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/thread.h"
#include "block.h"
#include "fence.h"

/*
 * The first *@lacking blocks have no memory yet. Allocate it from @fabric, from the last of those
 * blocks down to block 0, and decrement *@lacking for each. Stop at the first failure.
 */
static int provide_memory(struct pool *pool, struct fabric *fabric, size_t *lacking,
			  struct err *err)
{
	for (; *lacking; --*lacking) {
		struct pool_block *block = &pool->blocks[*lacking - 1];
		int ret = fabric->ops->alloc_block(fabric, block->len, &block->memory, err);

		if (ret)
			return ret;
	}
	return 0;
}

static int init_blocks(struct pool *pool, uint64_t size, size_t block_size)
{
	for (uint64_t start = 0; start < size; start += block_size) {
		struct pool_block *block = &pool->blocks[pool->count++];

		*block = (struct pool_block){ .pool = pool, .len = MIN(size - start, block_size) };
		if (buddy_init(&block->buddy, block->len / POOL_UNIT))
			return -ENOMEM;
	}
	return 0;
}

/*
 * If the fabric cannot register all blocks, those at the start of the pool get unregistered memory,
 * and use HTTP. They matter least, since unsaved data avoids the first two (memory/budget.h).
 */
static int start(struct pool *pool, uint64_t size, size_t block_size, struct err *err)
{
	size_t lacking;
	int ret;

	if (init_blocks(pool, size, block_size))
		return err_nomem(err);
	lacking = pool->count;
	ret = provide_memory(pool, pool->fabric, &lacking, err);
	pool->http_blocks = lacking;
	if (ret && lacking < pool->count && pool->fabric != fabric_http()) {
		log_warn("%s: only %" PRIu64 " of %" PRIu64 " MiB can travel by RDMA: %s",
			 pool->fabric->ops->name, (size - lacking * block_size) / MIB, size / MIB,
			 err->msg);
		ret = provide_memory(pool, fabric_http(), &lacking, err);
	}
	if (ret)
		return ret;
	ret = thread_start(&pool->fence_thread, "fence", fence_thread_main, pool);
	pool->has_fence_thread = !ret;
	return ret ? err_set(err, ret, "cannot start a thread") : 0;
}

int pool_create(struct fabric *fabric, uint64_t size, size_t block_size, struct event *freed,
		struct pool **out, struct err *err)
{
	size_t count = align_up(size, block_size) / block_size;
	struct pool *pool = calloc(1, sizeof(*pool) + count * sizeof(*pool->blocks));
	int ret;

	if (!pool)
		return err_nomem(err);
	pool->fabric = fabric;
	pool->freed = freed;
	event_init(&pool->fence_due);
	nosleep_mutex_init(&pool->move_lock.mutex);
	nosleep_mutex_init(&pool->lock.mutex);
	pthread_mutex_init(&pool->watcher_lock.mutex, NULL);
	ret = start(pool, align_down(size, POOL_UNIT), block_size, err);
	if (ret) {
		pool_destroy(pool);
		return ret;
	}
	*out = pool;
	return 0;
}

void pool_destroy(struct pool *pool)
{
	pool->closing = true;
	event_signal(&pool->fence_due);
	if (pool->has_fence_thread)
		pthread_join(pool->fence_thread, NULL);
	ASSUME_LOCKED(&pool->lock); /* no other thread is left */
	for (struct pool_block *block = pool->blocks; block < pool->blocks + pool->count; block++) {
		struct buf *buf, *following;

		if (block->memory)
			block->memory->fabric->ops->free_block(block->memory);
		DL_FOREACH_SAFE(block->quarantine, buf, following)
			free(buf);
		buddy_fini(&block->buddy);
	}
	pthread_mutex_destroy(&pool->watcher_lock.mutex);
	pthread_mutex_destroy(&pool->lock.mutex);
	pthread_mutex_destroy(&pool->move_lock.mutex);
	event_fini(&pool->fence_due);
	free(pool);
}

void pool_usage(struct pool *pool, struct pool_usage *out)
{
	LOCK_GUARD(&pool->lock);

	*out = (struct pool_usage){ .fences = pool->fences };
	for (struct pool_block *block = pool->blocks; block < pool->blocks + pool->count; block++) {
		out->size += block->len;
		out->registered += block->memory->fabric == fabric_http() ? 0 : block->len;
		out->used += block->used;
		out->quarantined += block->quarantined;
	}
}

void pool_watch(struct pool *pool, pool_watcher *watcher, void *arg)
{
	LOCK_GUARD(&pool->watcher_lock);

	pool->watcher = watcher;
	pool->watcher_arg = arg;
}

unsigned pool_block_count(const struct pool *pool)
{
	return pool->count;
}

/* While a fence replaces a block, both its old and its new memory are registered. */
uint64_t pool_fabric_share(const struct pool *pool)
{
	size_t blocks = pool->count - pool->http_blocks + 1;

	return pool->fabric == fabric_http() ? 0 : blocks * pool->blocks->len;
}
