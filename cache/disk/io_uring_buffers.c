#include "io_uring_buffers.h"

#include <liburing.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/thread.h"

#define FABRIC_EXTRAS (16 * MIB) /* the memory that a fabric locks for its queues and probes */

struct buffer_slot {
	_Atomic(const struct fabric_block *) memory; /* the registered memory, or NULL */
	atomic_bool refused;
};

LOCK_CLASS(uring_buffers_lock);

struct uring_buffers {
	struct io_uring *uring;
	struct pool *pool;
	uint64_t max_bytes;

	/* The lock is held to change the fields below. They are atomic, and are read without it. */
	struct uring_buffers_lock lock;
	_Atomic uint64_t bytes;
	struct buffer_slot slots[]; /* one for each block of the pool */
};

static int update_slot(struct uring_buffers *buffers, unsigned index, void *base, size_t len)
{
	struct iovec iov = { base, len };
	__u64 tag = 0;
	int ret = io_uring_register_buffers_update_tag(buffers->uring, index, &iov, &tag, 1);

	return MIN(ret, 0);
}

/*
 * The pool calls this when a fence is about to free a block's old @memory. No extent is left in
 * that memory by then, so no transfer is using the block's io_uring buffer slot.
 */
static void unregister_block(void *arg, unsigned index, const struct fabric_block *memory)
{
	struct uring_buffers *buffers = arg;
	struct buffer_slot *slot = &buffers->slots[index];
	LOCK_GUARD(&buffers->lock);

	slot->refused = false;
	if (slot->memory != memory)
		return;
	slot->memory = NULL;
	buffers->bytes -= memory->len;
	update_slot(buffers, index, NULL, 0);
}

/*
 * Return: the most bytes that we may register with io_uring. Registered pages count against
 * RLIMIT_MEMLOCK. The RDMA fabric needs room under the same limit whenever a fence registers a
 * block again, so leave the fabric its share. If the fabric locks no memory, set no limit here: the
 * kernel enforces RLIMIT_MEMLOCK, and knows which processes are exempt.
 */
static uint64_t find_max_bytes(struct pool *pool)
{
	uint64_t limit = fabric_raise_lock_limit(), share = pool_fabric_share(pool);

	return share ? limit - MIN(limit, share + FABRIC_EXTRAS) : UINT64_MAX;
}

/*
 * Register @count empty buffer slots. io_uring_register_buffers_sparse() does the same, but needs
 * liburing 2.2 and Linux 5.19.
 */
static int register_empty(struct io_uring *uring, unsigned count)
{
	struct iovec *empty = calloc(count, sizeof(*empty));
	int ret = empty ? io_uring_register_buffers_tags(uring, empty, NULL, count) : -ENOMEM;

	free(empty);
	return ret;
}

struct uring_buffers *uring_buffers_create(struct io_uring *uring, struct pool *pool)
{
	unsigned count = pool_block_count(pool);
	struct uring_buffers *buffers =
		calloc(1, sizeof(*buffers) + count * sizeof(*buffers->slots));

	if (!buffers || register_empty(uring, count)) {
		free(buffers);
		return NULL;
	}
	buffers->uring = uring;
	buffers->pool = pool;
	buffers->max_bytes = find_max_bytes(pool);
	pthread_mutex_init(&buffers->lock.mutex, NULL);
	pool_watch(pool, unregister_block, buffers);
	return buffers;
}

void uring_buffers_destroy(struct uring_buffers *buffers)
{
	if (!buffers)
		return;
	pool_watch(buffers->pool, NULL, NULL);
	/* Unregister explicitly, because closing the ring unpins the pages only some time later. */
	io_uring_unregister_buffers(buffers->uring);
	pthread_mutex_destroy(&buffers->lock.mutex);
	free(buffers);
}

static void register_block(struct uring_buffers *buffers, unsigned index,
			   const struct fabric_block *memory)
{
	struct buffer_slot *slot = &buffers->slots[index];
	LOCK_GUARD(&buffers->lock);
	int ret = -ENOMEM;

	if (slot->memory || slot->refused)
		return;
	if (memory->len <= buffers->max_bytes - buffers->bytes)
		ret = update_slot(buffers, index, memory->base, memory->len);
	if (ret) {
		log_debug("block %u is not registered with io_uring: %s", index, strerror(-ret));
		slot->refused = true;
		return;
	}
	buffers->bytes += memory->len;
	slot->memory = memory;
}

/*
 * While a fence replaces a pool block's memory, extents may be in the old memory or the new. At
 * most one of the two is registered with io_uring, so return -1 for a piece that is in the other.
 */
int uring_buffers_index(struct uring_buffers *buffers, const struct disk_piece *piece)
{
	const struct fabric_block *memory;
	struct buffer_slot *slot;
	unsigned index;

	if (!buffers || !piece->buf || range_len(piece->range) < IO_LARGE)
		return -1;
	memory = buf_memory(piece->buf);
	index = buf_block_index(piece->buf);
	slot = &buffers->slots[index];
	if (!slot->memory && !slot->refused)
		register_block(buffers, index, memory);
	return slot->memory == memory ? (int)index : -1;
}

uint64_t uring_buffers_registered_bytes(const struct uring_buffers *buffers)
{
	return buffers ? buffers->bytes : 0;
}
