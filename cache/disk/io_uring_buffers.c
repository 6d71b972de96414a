#include "io_uring_buffers.h"

#include <liburing.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/thread.h"

#define FABRIC_EXTRAS (16 * MIB) /* locked memory for its queues and probes */

struct slot {
	_Atomic(const struct fabric_block *) memory; /* what is registered, or NULL */
	atomic_bool refused;
};

struct uring_buffers {
	struct io_uring *uring;
	struct pool *pool;
	uint64_t allowance;

	pthread_mutex_t lock; /* held to change the rest */
	_Atomic uint64_t bytes;
	struct slot slots[]; /* one for each block of the pool */
};

static int update(struct uring_buffers *fixed, unsigned index, void *base, size_t len)
{
	struct iovec iov = { base, len };
	__u64 tag = 0;
	int ret = io_uring_register_buffers_update_tag(fixed->uring, index, &iov, &tag, 1);

	return MIN(ret, 0);
}

/* Nothing in @memory is pinned by now, so no transfer uses the slot. */
static void forget(void *arg, unsigned index, const struct fabric_block *memory)
{
	struct uring_buffers *fixed = arg;
	struct slot *slot = &fixed->slots[index];
	LOCK_GUARD(&fixed->lock);

	slot->refused = false;
	if (slot->memory != memory)
		return;
	slot->memory = NULL;
	fixed->bytes -= memory->len;
	update(fixed, index, NULL, 0);
}

/*
 * Our pages count against the limit that the fabric meets whenever a fence registers a block anew.
 * With no fabric to protect, the kernel decides: it knows who is exempt.
 */
static uint64_t find_allowance(struct pool *pool)
{
	uint64_t limit = fabric_raise_lock_limit(), share = pool_fabric_share(pool);

	return share ? limit - MIN(limit, share + FABRIC_EXTRAS) : UINT64_MAX;
}

/* io_uring_register_buffers_sparse() would need liburing 2.2 and Linux 5.19. */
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
	struct uring_buffers *fixed = calloc(1, sizeof(*fixed) + count * sizeof(*fixed->slots));

	if (!fixed || register_empty(uring, count)) {
		free(fixed);
		return NULL;
	}
	fixed->uring = uring;
	fixed->pool = pool;
	fixed->allowance = find_allowance(pool);
	pthread_mutex_init(&fixed->lock, NULL);
	pool_watch(pool, forget, fixed);
	return fixed;
}

void uring_buffers_destroy(struct uring_buffers *fixed)
{
	if (!fixed)
		return;
	pool_watch(fixed->pool, NULL, NULL);
	io_uring_unregister_buffers(fixed->uring); /* a closed ring lets go only some time later */
	pthread_mutex_destroy(&fixed->lock);
	free(fixed);
}

static void enrol(struct uring_buffers *fixed, unsigned index, const struct fabric_block *memory)
{
	struct slot *slot = &fixed->slots[index];
	LOCK_GUARD(&fixed->lock);
	int ret = -ENOMEM;

	if (slot->memory || slot->refused)
		return;
	if (memory->len <= fixed->allowance - fixed->bytes)
		ret = update(fixed, index, memory->base, memory->len);
	if (ret) {
		log_debug("block %u is not registered with io_uring: %s", index, strerror(-ret));
		slot->refused = true;
		return;
	}
	fixed->bytes += memory->len;
	slot->memory = memory;
}

/* During a fence a block has two memories, and the slot can stand for only one of them. */
int uring_buffers_index(struct uring_buffers *fixed, const struct disk_piece *piece)
{
	const struct fabric_block *memory;
	struct slot *slot;
	unsigned index;

	if (!fixed || !piece->buf || range_len(piece->range) < IO_LARGE)
		return -1;
	memory = buf_memory(piece->buf);
	index = buf_block_index(piece->buf);
	slot = &fixed->slots[index];
	if (!slot->memory && !slot->refused)
		enrol(fixed, index, memory);
	return slot->memory == memory ? (int)index : -1;
}

uint64_t uring_buffers_registered_bytes(const struct uring_buffers *fixed)
{
	return fixed ? fixed->bytes : 0;
}
