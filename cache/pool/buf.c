#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/thread.h"
#include "block.h"

#define SMALL_EXTENT_MAX (512 * KIB)

/* pool_could_take() assumes that an extent fits if a block has more places for it than this. */
#define PLACES_MAX 4096

static unsigned order_of(const struct buf *buf)
{
	return log2_floor(buf->len / POOL_UNIT);
}

/*
 * Return: the block that is choice number @n for an extent of @len bytes. Small extents are taken
 * from the last block downwards, and large ones from the first registered block upwards, so that
 * small ones do not fragment every block.
 */
static struct pool_block *nth_preferred_block(struct pool *pool, size_t len, unsigned skip,
					      size_t n)
{
	size_t index = MAX(pool->http_blocks, skip) + n;

	if (len <= SMALL_EXTENT_MAX || index >= pool->count)
		index = pool->count - 1 - n;
	return &pool->blocks[index];
}

static bool place_locked(struct pool *pool, struct buf *buf, unsigned skip, bool needs_fence)
	REQUIRES(pool_lock)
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

/*
 * A block that is waiting to be fenced is safe to allocate from. But the other blocks are tried
 * first, because that block cannot use RDMA until the fence is done.
 */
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

/* Mark each place of @size bytes that holds an extent on @list which cannot be evicted. */
static void mark_occupied(const struct buf *list, size_t size, bool *occupied)
{
	for (const struct buf *buf = list; buf; buf = buf->next)
		if (!buf->evictable)
			memset(occupied + buf->offset / size, true, MAX(buf->len / size, 1));
}

/* An extent is aligned to its size, so it has few possible places in a block. */
bool pool_could_take(struct pool *pool, unsigned block_index, size_t len)
{
	const struct pool_block *block = &pool->blocks[block_index];
	size_t size = pool_extent_size(len), places = block->len / size;
	bool occupied[PLACES_MAX + 1] = { false }; /* a block may end with a part of a place */
	LOCK_GUARD(&pool->lock);

	if (places > PLACES_MAX)
		return true;
	mark_occupied(block->live, size, occupied);
	mark_occupied(block->quarantine, size, occupied);
	return memchr(occupied, false, places);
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
		LOCK_GUARD(&buf->block->pool->move_lock); /* waits for the move to end */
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

/*
 * If a fence is replacing the block's memory and the extent is still in the old memory, even an
 * @exposed extent needs no further fence: the old memory is about to be released.
 */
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
