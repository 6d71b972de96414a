/* Handing out extents, and taking them back. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/thread.h"
#include "block.h"

#define SMALL_EXTENT_MAX (512 * KIB)

/* Give memory to the blocks that lack it, from the last, while @fabric has any. */
static int provide_memory(struct pool *pool, struct fabric *fabric, size_t *lacking,
			  struct err *err)
{
	for (; *lacking; --*lacking) {
		struct pool_block *block = &pool->blocks[*lacking - 1];
		int ret = fabric->ops->provide(fabric, block->len, &block->memory, err);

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

/* The first blocks are the ones to go without, as callers skip those. */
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
	nosleep_mutex_init(&pool->move_lock);
	nosleep_mutex_init(&pool->lock);
	pthread_mutex_init(&pool->watcher_lock, NULL);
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
	for (struct pool_block *block = pool->blocks; block < pool->blocks + pool->count; block++) {
		struct buf *buf, *following;

		if (block->memory)
			block->memory->fabric->ops->withdraw(block->memory);
		DL_FOREACH_SAFE(block->quarantine, buf, following)
			free(buf);
		buddy_fini(&block->buddy);
	}
	pthread_mutex_destroy(&pool->watcher_lock);
	pthread_mutex_destroy(&pool->lock);
	pthread_mutex_destroy(&pool->move_lock);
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

/* A fence has one block too many. */
uint64_t pool_fabric_share(const struct pool *pool)
{
	size_t blocks = pool->count - pool->http_blocks + 1;

	return pool->fabric == fabric_http() ? 0 : blocks * pool->blocks->len;
}

static unsigned order_of(const struct buf *buf)
{
	return log2_floor(buf->len / POOL_UNIT);
}

/* Small extents fill the blocks from the last, large ones from the first that is the fabric's. */
static struct pool_block *nth_preferred_block(struct pool *pool, size_t len, unsigned skip,
					      size_t n)
{
	size_t index = MAX(pool->http_blocks, skip) + n;

	if (len <= SMALL_EXTENT_MAX || index >= pool->count)
		index = pool->count - 1 - n;
	return &pool->blocks[index];
}

static bool place_locked(struct pool *pool, struct buf *buf, unsigned skip, bool needs_fence)
{
	for (size_t n = 0; skip + n < pool->count; n++) {
		struct pool_block *block = nth_preferred_block(pool, buf->len, skip, n);
		size_t first;

		if (block->needs_fence != needs_fence ||
		    !buddy_take(&block->buddy, order_of(buf), &first))
			continue;
		buf->block = block;
		buf->memory = block->memory;
		buf->offset = first * POOL_UNIT;
		buf->data = buf->memory->base + buf->offset;
		block->used += buf->len;
		DL_APPEND(block->live, buf);
		return true;
	}
	return false;
}

/* A block that awaits its fence is as safe as any, but its extents travel by HTTP meanwhile. */
int pool_take(struct pool *pool, size_t len, unsigned skip, struct buf **out)
{
	struct buf *buf = malloc(sizeof(*buf));
	LOCK_GUARD(&pool->lock);

	*out = NULL;
	if (!buf)
		return -ENOMEM;
	*buf = (struct buf){ .len = pool_extent_size(len), .refs = 1 };
	if (!place_locked(pool, buf, skip, false) && !place_locked(pool, buf, skip, true)) {
		free(buf);
		return -EAGAIN;
	}
	*out = buf;
	return 0;
}

void buf_recycle_locked(struct buf *buf)
{
	buddy_give(&buf->block->buddy, order_of(buf), buf->offset / POOL_UNIT);
	free(buf);
}

static void release_extent(struct buf *buf)
{
	struct pool_block *block = buf->block;
	LOCK_GUARD(&block->pool->lock);

	DL_DELETE(block->live, buf);
	block->used -= buf->len;
	if (buf->quarantined) {
		DL_APPEND(block->quarantine, buf);
		block->quarantined += buf->len;
	} else {
		buf_recycle_locked(buf);
	}
}

static void wake_fence_thread(struct pool *pool)
{
	if (pool->evacuating)
		event_signal(&pool->fence_due);
}

void buf_put(struct buf *buf)
{
	struct pool *pool;

	if (!buf || --buf->refs)
		return;
	pool = buf->block->pool;
	release_extent(buf);
	wake_fence_thread(pool);
	event_signal(pool->freed);
}

unsigned buf_block_index(const struct buf *buf)
{
	return buf->block - buf->block->pool->blocks;
}

const struct fabric_block *buf_memory(const struct buf *buf)
{
	return buf->memory;
}

void buf_fault_in(struct buf *buf)
{
	if (buf->memory->shared.base)
		huge_map_fault_in(&buf->memory->shared, buf->offset, buf->len);
}

struct buf *buf_pin(struct buf *buf)
{
	buf->refs++;
	if (buf->pins++ & BUF_MOVING) {
		LOCK_GUARD(&buf->block->pool->move_lock); /* the move ends before we get it */
	}
	return buf;
}

void buf_unpin(struct buf *buf)
{
	if (!buf)
		return;
	buf->pins--;
	wake_fence_thread(buf->block->pool);
	buf_put(buf);
}

struct fabric_window buf_lend(struct buf *buf, size_t len)
{
	struct fabric_window window = { .addr = buf_pin(buf)->data, .len = len };
	struct pool_block *block = buf->block;
	LOCK_GUARD(&block->pool->lock);

	if (!block->needs_fence && buf->memory == block->memory) {
		window.block = block->memory;
		block->loans++;
	}
	return window;
}

/* Memory that is being replaced needs no other fence. */
static void end_loan(struct buf *buf, bool exposed)
{
	struct pool_block *block = buf->block;
	LOCK_GUARD(&block->pool->lock);

	block->loans--;
	if (exposed && buf->memory == block->memory)
		buf->quarantined = block->needs_fence = true;
	if (block->needs_fence)
		event_signal(&block->pool->fence_due);
}

void buf_return(struct buf *buf, const struct fabric_window *window, bool exposed)
{
	if (window->block)
		end_loan(buf, exposed);
	buf_unpin(buf);
}
