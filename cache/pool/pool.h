/*
 * pool.h: contiguous extents, cut from blocks that are registered once.
 *
 * An extent that a late transfer might still reach is quarantined: its memory is not handed out
 * again until its block has been fenced. That happens soon, on a thread of the pool's own, and
 * other extents keep their bytes. But they may be moved, unless they are pinned.
 *
 * Ownership: an extent has one owner, and lasts until that has put it and all pins are gone.
 * Threading: any thread. The pool takes no lock but its own, and its watcher's.
 * Blocking:  only create and destroy sleep. A pin may have to wait for one copy in memory.
 */
#pragma once

#include <stdatomic.h>

#include "base/event.h"
#include "transport/fabric.h"

#define POOL_UNIT (4 * KIB)

struct pool;

struct buf {
	char *data; /* only for those who have a pin */
	size_t len; /* pool_extent_size() of what was asked for */

	/* Private to the pool. */
	struct pool_block *block;
	struct fabric_block *memory; /* the block's, or the one that is being replaced */
	size_t offset;
	atomic_uint refs, pins;
	bool quarantined;
	struct buf *prev, *next;
};

struct pool_usage {
	uint64_t size, registered, used, quarantined, fences;
};

/*
 * @block_size is a power of two, and the largest extent. @freed is signalled whenever memory
 * comes back. It and @fabric are borrowed, and must outlive the pool.
 * If the fabric provides some blocks but not all, the rest travel by HTTP, and the log says why.
 */
int pool_create(struct fabric *fabric, uint64_t size, size_t block_size, struct event *freed,
		struct pool **out, struct err *err);
void pool_destroy(struct pool *pool); /* all extents must be back */
void pool_usage(struct pool *pool, struct pool_usage *out);

/*
 * For one other party that registers the blocks. @watcher, or NULL for none, is called on the
 * fencer's thread before a block's old memory is withdrawn, once no extent is left in it.
 */
typedef void pool_watcher(void *arg, unsigned block_index, const struct fabric_block *memory);
void pool_watch(struct pool *pool, pool_watcher *watcher, void *arg);
unsigned pool_block_count(const struct pool *pool);
uint64_t pool_fabric_share(const struct pool *pool); /* the most that the fabric locks at once */

static inline size_t pool_extent_size(size_t len)
{
	return (size_t)1 << log2_ceil(MAX(len, POOL_UNIT));
}

/*
 * Take an extent, not from the first @skip blocks, whose contents are stale. On failure *@out is
 * NULL. -EAGAIN: the pool has no room. -ENOMEM: the heap has none, so making room is of no use.
 */
int pool_take(struct pool *pool, size_t len, unsigned skip, struct buf **out);
void buf_put(struct buf *buf); /* takes NULL */
unsigned buf_block_index(const struct buf *buf);
const struct fabric_block *buf_memory(const struct buf *buf); /* only with a pin */

/* Only with a pin, and under no lock. It makes the first writes to the extent cheaper. */
void buf_fault_in(struct buf *buf);

/* Return: @buf. A fence waits for pins, so hold none for longer than a request takes. */
struct buf *buf_pin(struct buf *buf);
void buf_unpin(struct buf *buf); /* takes NULL */

/*
 * Pin the extent for a store request, and give its first @len bytes as a window. When the request
 * has ended, hand the window back, and say whether a transfer may yet reach it.
 */
struct fabric_window buf_lend(struct buf *buf, size_t len);
void buf_return(struct buf *buf, const struct fabric_window *window, bool exposed);
