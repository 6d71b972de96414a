/* block.h: the pool's private structures, shared by pool.c, buf.c and fence.c. */
#pragma once

#include "base/lock.h"
#include "buddy.h"
#include "pool.h"

/* This bit is set in an extent's pin count while a fence copies the extent to new memory. */
#define BUF_MOVING (1u << 31)

LOCK_CLASS(pool_lock);
LOCK_CLASS(pool_move_lock);
LOCK_CLASS(pool_watcher_lock);

struct pool_block {
	struct pool *pool;
	size_t len;

	/*
	 * Only the fence thread changes this pointer, and it holds the pool's lock to do so. The
	 * fence thread may therefore read it without the lock, but other threads may not.
	 */
	struct fabric_block *memory;

	/* Guarded by the pool's lock. */
	struct buddy buddy GUARDED_BY(pool_lock);
	struct buf *live GUARDED_BY(pool_lock);	      /* extents that are in use */
	struct buf *quarantine GUARDED_BY(pool_lock); /* freed extents that await a fence */
	size_t used GUARDED_BY(pool_lock);	      /* the bytes in @live */
	size_t quarantined GUARDED_BY(pool_lock);     /* the bytes in @quarantine */
	unsigned loans GUARDED_BY(pool_lock);	      /* extents now lent out for RDMA */

	/*
	 * An RDMA transfer that failed or timed out may still access @memory. Until the block has
	 * been fenced (fence.h), its extents are transferred by HTTP.
	 */
	bool needs_fence GUARDED_BY(pool_lock);
};

struct pool {
	/* These do not change after pool_create(). */
	struct fabric *fabric;
	struct event *freed;
	size_t count;	    /* of blocks */
	size_t http_blocks; /* this many blocks at the start could not be registered */

	pthread_t fence_thread;
	struct event fence_due; /* wakes the fence thread */
	atomic_bool has_fence_thread, closing;
	atomic_bool evacuating; /* the fence thread is waiting for extents to be unpinned */

	struct pool_move_lock move_lock; /* held while an extent is marked BUF_MOVING */

	/* Held to change the watcher or to call it. The watcher may sleep. */
	struct pool_watcher_lock watcher_lock;
	pool_watcher *watcher GUARDED_BY(pool_watcher_lock);
	void *watcher_arg GUARDED_BY(pool_watcher_lock);

	struct pool_lock lock; /* also guards the blocks */
	uint64_t fences GUARDED_BY(pool_lock);

	struct pool_block blocks[];
};

/*
 * Free an extent so that its memory can be reused. It must already be off its block's @live and
 * @quarantine lists.
 */
void buf_recycle_locked(struct buf *buf) REQUIRES(pool_lock);
