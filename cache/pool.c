#include "pool.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/thread.h"
#include "base/workq.h"
#include "buddy.h"

/* Small extents fill the blocks from the last, large ones from the first. */
#define SMALL_EXTENT_MAX (512 * KIB)

struct pool_block {
	struct pool *pool;
	size_t len;
	struct fabric_block *memory; /* NULL while it is being replaced */
	struct buddy buddy;
	size_t used, quarantined; /* in bytes */
	bool tainted;		  /* it has a quarantined extent, whether still in use or not */
	struct fabric_block *retired;
	struct work fence;
};

struct pool {
	struct fabric *fabric;
	struct event *freed;
	struct workq *fencer;

	pthread_mutex_t lock; /* guards the rest, and all in the blocks that changes */
	uint64_t fences;
	size_t count;
	struct pool_block blocks[];
};

static void fence_block(struct work *work)
{
	struct pool_block *block = container_of(work, struct pool_block, fence);
	struct fabric *fabric = block->pool->fabric, *plain = fabric_http();
	struct fabric_block *fresh = NULL;
	struct pool *pool = block->pool;
	struct err err;

	block->retired->fabric->ops->withdraw(block->retired);
	if (fabric->ops->provide(fabric, block->len, &fresh, &err)) {
		log_warn("part of the pool now travels by HTTP: %s", err.msg);
		if (plain->ops->provide(plain, block->len, &fresh, &err))
			log_error("the pool has shrunk: %s", err.msg);
	}

	pthread_mutex_lock(&pool->lock);
	buddy_reset(&block->buddy, block->len / POOL_UNIT);
	block->memory = fresh;
	block->quarantined = 0;
	block->tainted = false;
	pool->fences++;
	pthread_mutex_unlock(&pool->lock);
	event_signal(pool->freed);
}

static int add_block(struct pool *pool, size_t len, struct err *err)
{
	struct pool_block *block = &pool->blocks[pool->count];
	int ret;

	*block = (struct pool_block){ .pool = pool, .len = len, .fence.run = fence_block };
	if (buddy_init(&block->buddy, len / POOL_UNIT))
		return err_nomem(err);
	ret = pool->fabric->ops->provide(pool->fabric, len, &block->memory, err);
	if (ret) {
		buddy_fini(&block->buddy);
		return ret;
	}
	pool->count++;
	return 0;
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
	pthread_mutex_init(&pool->lock, NULL);
	ret = workq_create("fence", 1, &pool->fencer);
	if (ret)
		err_format(err, "cannot start a thread");
	for (uint64_t left = align_down(size, POOL_UNIT); left && !ret;
	     left -= MIN(left, block_size))
		ret = add_block(pool, MIN(left, block_size), err);
	if (ret) {
		pool_destroy(pool);
		return ret;
	}
	*out = pool;
	return 0;
}

void pool_destroy(struct pool *pool)
{
	if (pool->fencer)
		workq_destroy(pool->fencer);
	for (struct pool_block *block = pool->blocks; block < pool->blocks + pool->count; block++) {
		if (block->memory)
			block->memory->fabric->ops->withdraw(block->memory);
		buddy_fini(&block->buddy);
	}
	pthread_mutex_destroy(&pool->lock);
	free(pool);
}

void pool_usage(struct pool *pool, struct pool_usage *out)
{
	LOCK_GUARD(&pool->lock);

	*out = (struct pool_usage){ .fences = pool->fences };
	for (size_t i = 0; i < pool->count; i++) {
		out->size += pool->blocks[i].len;
		out->used += pool->blocks[i].used;
		out->quarantined += pool->blocks[i].quarantined;
	}
}

static unsigned order_of(const struct buf *buf)
{
	return log2_floor(buf->len / POOL_UNIT);
}

static bool place(struct pool *pool, struct buf *buf, unsigned skip, bool last_resort)
{
	LOCK_GUARD(&pool->lock);

	for (size_t i = skip; i < pool->count; i++) {
		struct pool_block *block =
			&pool->blocks[buf->len > SMALL_EXTENT_MAX ? i : pool->count - 1 - i + skip];
		size_t first;

		if (!block->memory || (block->tainted && !last_resort) ||
		    !buddy_take(&block->buddy, order_of(buf), &first))
			continue;
		block->used += buf->len;
		buf->block = block;
		buf->data = block->memory->base + first * POOL_UNIT;
		return true;
	}
	return false;
}

struct buf *pool_take(struct pool *pool, size_t len, unsigned skip, bool last_resort)
{
	struct buf *buf = malloc(sizeof(*buf));

	if (!buf)
		return NULL;
	*buf = (struct buf){ .len = pool_extent_size(len), .refs = 1 };
	if (place(pool, buf, skip, last_resort))
		return buf;
	free(buf);
	return NULL;
}

struct buf *buf_get(struct buf *buf)
{
	buf->refs++;
	return buf;
}

/* Return: whether the block is now to be fenced. */
static bool give_back(struct buf *buf)
{
	struct pool_block *block = buf->block;
	LOCK_GUARD(&block->pool->lock);

	block->used -= buf->len;
	if (buf->quarantined)
		block->quarantined += buf->len;
	else
		buddy_give(&block->buddy, order_of(buf),
			   (buf->data - block->memory->base) / POOL_UNIT);
	if (!block->tainted || block->used)
		return false;
	block->retired = block->memory;
	block->memory = NULL;
	return true;
}

void buf_put(struct buf *buf)
{
	struct pool *pool;

	if (!buf || --buf->refs)
		return;
	pool = buf->block->pool;
	if (give_back(buf))
		workq_add(pool->fencer, &buf->block->fence);
	free(buf);
	event_signal(pool->freed);
}

unsigned buf_block_index(const struct buf *buf)
{
	return buf->block - buf->block->pool->blocks;
}

void buf_quarantine(struct buf *buf)
{
	LOCK_GUARD(&buf->block->pool->lock);

	buf->quarantined = true;
	buf->block->tainted = true;
}

struct fabric_window buf_window(const struct buf *buf, size_t len)
{
	return (struct fabric_window){ .block = buf->block->memory, .addr = buf->data, .len = len };
}
