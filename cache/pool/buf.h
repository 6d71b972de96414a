/*
 * buf.h: extents, which are contiguous buffers that are allocated from the pool.
 *
 * An RDMA transfer that failed or timed out may still reach its extent later. Such an extent is
 * quarantined: its memory is not reused until its block has been fenced (fence.h). A fence keeps
 * the contents of all other extents, but may move those that are not pinned to a new address.
 *
 * Ownership: an extent has one owner. It is freed once the owner has called buf_put() and every
 *            pin has been dropped.
 * Threading: any thread. These functions take only the pool's own locks.
 * Blocking:  none of them sleeps, though buf_pin() may wait while a fence copies that one extent.
 */
#pragma once

#include <stdatomic.h>

#include "transport/fabric.h"

#define POOL_UNIT (4 * KIB) /* the smallest extent */

struct pool;

struct buf {
	char *data; /* valid only while the extent is pinned */
	size_t len; /* the requested length, rounded up by pool_extent_size() */

	/* The owner sets this while it would free the extent to make room for another. */
	atomic_bool evictable;

	/* Private to the pool. */
	struct pool_block *block;
	/* The memory that holds the extent. During a fence, this may be the block's old memory. */
	struct fabric_block *memory;
	size_t offset;
	atomic_uint refs, pins;
	bool quarantined;
	struct buf *prev, *next;
};

static inline size_t pool_extent_size(size_t len)
{
	return (size_t)1 << log2_ceil(MAX(len, POOL_UNIT));
}

/*
 * Allocate an extent, but not from the pool's first @skip blocks. The extent is not zeroed. On
 * failure *@out is NULL.
 *
 * -EAGAIN: the pool is full. -ENOMEM: malloc() failed, so evicting extents would not help.
 */
int pool_take(struct pool *pool, size_t len, unsigned skip, struct buf **out);

/*
 * Return: false if @len bytes would not fit in that block even with all its evictable extents
 * freed. This takes time in proportion to the block's extents.
 */
bool pool_could_take(struct pool *pool, unsigned block_index, size_t len);

void buf_put(struct buf *buf); /* accepts NULL */
unsigned buf_block_index(const struct buf *buf);

/* Return: the registered memory that the extent lies in. The extent must be pinned. */
const struct fabric_block *buf_memory(const struct buf *buf);

/*
 * Map the extent's pages in one go, which is cheaper than a page fault for each.
 * The extent must be pinned, and the caller must hold no lock.
 */
void buf_fault_in(struct buf *buf);

/*
 * Keep the extent allocated and at its address. A fence waits for pins to be dropped, so do not
 * hold one for longer than a request takes. Return: @buf.
 */
struct buf *buf_pin(struct buf *buf);
void buf_unpin(struct buf *buf); /* accepts NULL */

/*
 * Pin the extent for a store request. Return: a window, which describes the extent's first @len
 * bytes to the transport. The window permits RDMA unless the block is being fenced.
 */
struct fabric_window buf_lend(struct buf *buf, size_t len);

/*
 * Undo buf_lend() once the request has ended. Set @exposed if the server may still access the
 * window by RDMA. The extent is then quarantined.
 */
void buf_return(struct buf *buf, const struct fabric_window *window, bool exposed);
