/* block.h: the inside of the pool, for pool.c, which hands extents out, and for fence.c. */
#pragma once

#include "buddy.h"
#include "pool.h"

#define BUF_MOVING (1u << 31) /* in a buf's pins */

struct pool_block {
	struct pool *pool;
	size_t len;
	struct fabric_block *memory; /* only the fencer changes it */
	struct buddy buddy;
	struct buf *live;
	struct buf *quarantine;	  /* quarantined, and wanted by nobody */
	size_t used, quarantined; /* the bytes in those two lists */
	unsigned loans;		  /* windows that a token may name */
	bool needs_fence;	  /* a late transfer may reach @memory, so there are no new loans */
};

struct pool {
	struct fabric *fabric;
	struct event *freed;
	size_t http_blocks; /* so many blocks at the start are never the fabric's */

	pthread_t fence_thread;
	struct event fence_due;
	atomic_bool has_fence_thread, closing;
	atomic_bool evacuating;	   /* the fencer wants to hear of pins that go */
	pthread_mutex_t move_lock; /* held while an extent is BUF_MOVING */

	pthread_mutex_t watcher_lock; /* held to change or call the watcher, which may sleep */
	pool_watcher *watcher;
	void *watcher_arg;

	pthread_mutex_t lock; /* guards the rest, and all in the blocks that changes */
	uint64_t fences;
	size_t count;
	struct pool_block blocks[];
};

/* Free an extent that is in no list, and make its room available. */
void buf_recycle_locked(struct buf *buf);

/* fence.c: the fencer's thread. It ends once @closing is set and @fence_due signalled. */
void *fence_thread_main(void *arg); /* the pool */
