#include "fence.h"

#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/thread.h"
#include "block.h"

#define RETRY_PAUSE (5 * SEC)

/*
 * Set the block's memory to @memory, and free the quarantined extents. No RDMA token issued before
 * the fence may still give access to @memory.
 */
static void lift_quarantine(struct pool_block *block, struct fabric_block *memory)
{
	LOCK_GUARD(&block->pool->lock);
	struct buf *buf, *following;

	DL_FOREACH_SAFE(block->quarantine, buf, following)
		buf_recycle_locked(buf);
	DL_FOREACH(block->live, buf)
		buf->quarantined = false;
	block->quarantine = NULL;
	block->quarantined = 0;
	block->memory = memory;
	block->needs_fence = false;
	event_signal(block->pool->freed);
}

/* Take a reference, unless the extent is already being freed. Return: whether one was taken. */
static bool get_unless_zero(struct buf *buf)
{
	unsigned refs = buf->refs;

	while (refs && !atomic_compare_exchange_weak(&buf->refs, &refs, refs + 1))
		;
	return refs;
}

/*
 * Return: a reference to an extent that is still in @old and is not pinned just now. If there is
 * none, return NULL and set *@pinned to whether any extent remains in @old.
 *
 * Extents that have moved are at the end of the list, so the search stops at the first of them.
 */
static struct buf *next_to_move(struct pool_block *block, const struct fabric_block *old,
				bool *pinned)
{
	LOCK_GUARD(&block->pool->lock);
	struct buf *buf;

	*pinned = false;
	DL_FOREACH(block->live, buf) {
		if (buf->memory != old)
			break;
		if (!buf->pins && get_unless_zero(buf))
			return buf;
		*pinned = true;
	}
	return NULL;
}

static void record_move(struct buf *buf)
{
	struct pool_block *block = buf->block;
	LOCK_GUARD(&block->pool->lock);

	buf->memory = block->memory;
	buf->data = block->memory->base + buf->offset;
	DL_DELETE(block->live, buf);
	DL_APPEND(block->live, buf);
}

static void move_unless_pinned(struct buf *buf)
{
	LOCK_GUARD(&buf->block->pool->move_lock);
	unsigned none = 0;

	if (!atomic_compare_exchange_strong(&buf->pins, &none, BUF_MOVING))
		return;
	memcpy(buf->block->memory->base + buf->offset, buf->data, buf->len);
	record_move(buf);
	buf->pins &= ~BUF_MOVING;
}

/* Copy every extent from @old to the block's new memory, waiting for those that are pinned. */
static void evacuate(struct pool_block *block, const struct fabric_block *old)
{
	struct pool *pool = block->pool;

	pool->evacuating = true;
	for (bool pinned = true; pinned;) {
		uint64_t seen = event_count(&pool->fence_due);
		struct buf *buf;

		while ((buf = next_to_move(block, old, &pinned))) {
			move_unless_pinned(buf);
			buf_put(buf);
		}
		if (pinned)
			event_wait(&pool->fence_due, seen, FOREVER);
	}
	pool->evacuating = false;
}

static void tell_watcher(struct pool_block *block, const struct fabric_block *old)
{
	struct pool *pool = block->pool;
	LOCK_GUARD(&pool->watcher_lock);

	if (pool->watcher)
		pool->watcher(pool->watcher_arg, block - pool->blocks, old);
}

static int replace(struct pool_block *block, struct fabric *fabric, struct err *err)
{
	struct fabric_block *old = block->memory, *fresh;
	int ret = fabric->ops->alloc_block(fabric, block->len, &fresh, err);

	if (ret)
		return ret;
	lift_quarantine(block, fresh);
	evacuate(block, old);
	tell_watcher(block, old);
	old->fabric->ops->free_block(old);
	return 0;
}

static int rekey(struct pool_block *block, struct err *err)
{
	int ret = block->memory->fabric->ops->rekey(block->memory, err);

	if (!ret)
		lift_quarantine(block, block->memory);
	return ret;
}

static bool is_due(struct pool_block *block)
{
	LOCK_GUARD(&block->pool->lock);

	return block->needs_fence && !(block->memory->fabric->ops->rekey && block->loans);
}

static void count_fence(struct pool *pool)
{
	LOCK_GUARD(&pool->lock);

	pool->fences++;
}

/*
 * RLIMIT_MEMLOCK may not allow the old and the new memory to be registered at once. If the fence
 * fails, the block therefore moves to unregistered memory, which releases the old registration.
 * fence_if_due() then moves it back to registered memory.
 */
static int fence(struct pool_block *block, struct err *err)
{
	struct fabric *fabric = block->pool->fabric;
	int ret = fabric->ops->rekey ? rekey(block, err) : replace(block, fabric, err);

	if (ret)
		ret = replace(block, fabric_http(), err);
	if (!ret)
		count_fence(block->pool);
	return ret;
}

/*
 * If a fence has left the block in unregistered memory, this also tries to move it back to
 * registered memory.
 */
static int fence_if_due(struct pool_block *block, struct err *err)
{
	struct pool *pool = block->pool;
	int ret = is_due(block) ? fence(block, err) : 0;

	if (!ret && block->memory->fabric != pool->fabric)
		ret = replace(block, pool->fabric, err);
	return ret;
}

void *fence_thread_main(void *arg)
{
	struct pool *pool = arg;
	bool was_failing = false;

	for (uint64_t seen; seen = event_count(&pool->fence_due), !pool->closing;) {
		bool failing = false;
		struct err err, cause;

		for (size_t i = pool->http_blocks; i < pool->count; i++) {
			if (fence_if_due(&pool->blocks[i], &err)) {
				failing = true;
				cause = err;
			}
		}
		if (failing && !was_failing)
			log_warn("part of the pool travels by HTTP for now: %s", cause.msg);
		was_failing = failing;
		event_wait(&pool->fence_due, seen, failing ? clock_now() + RETRY_PAUSE : FOREVER);
	}
	return NULL;
}
