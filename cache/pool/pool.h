/*
 * pool.h: the buffer pool, which is a few large blocks of memory that are registered for RDMA
 * once. buf.h allocates extents from it.
 *
 * Threading: any thread.
 * Blocking:  pool_create() and pool_destroy() sleep.
 */
#pragma once

#include "base/event.h"
#include "buf.h"

struct pool_usage {
	uint64_t size, registered, used, quarantined; /* in bytes */
	uint64_t fences;
};

/*
 * @block_size must be a power of two, and is the size of the largest extent. @freed is signalled
 * whenever memory is freed. @freed and @fabric are borrowed, and must outlive the pool.
 *
 * If the fabric can register only some of the blocks, data in the others is transferred by HTTP,
 * and the log says why.
 */
int pool_create(struct fabric *fabric, uint64_t size, size_t block_size, struct event *freed,
		struct pool **out, struct err *err);
void pool_destroy(struct pool *pool); /* all extents must have been freed */
void pool_usage(struct pool *pool, struct pool_usage *out);

/*
 * The disk cache registers the blocks with io_uring, and so has to know when a fence replaces a
 * block's memory. @watcher is called on the fence thread with the old @memory, after the last
 * extent has left it and before it is freed. There is at most one watcher, and NULL removes it.
 */
typedef void pool_watcher(void *arg, unsigned block_index, const struct fabric_block *memory);
void pool_watch(struct pool *pool, pool_watcher *watcher, void *arg);

unsigned pool_block_count(const struct pool *pool);

/* Return: the most bytes that the fabric will have locked in RAM at one time. */
uint64_t pool_fabric_share(const struct pool *pool);
