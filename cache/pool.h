/*
 * pool.h: contiguous extents, cut from blocks that are registered once.
 *
 * An extent that a late transfer might still reach is quarantined: it is never handed out
 * again. Its block is avoided from then on, and is replaced as soon as nobody uses it.
 *
 * Ownership: extents are reference counted.
 * Threading: any thread. The pool's lock is a leaf.
 * Blocking:  only create and destroy sleep.
 */
#pragma once

#include <stdatomic.h>

#include "base/event.h"
#include "transport/fabric.h"

#define POOL_UNIT (4 * KIB)

struct pool;

struct buf {
	char *data;
	size_t len; /* pool_extent_size() of what was asked for */

	/* Private to the pool. */
	struct pool_block *block;
	atomic_uint refs;
	bool quarantined;
};

struct pool_usage {
	uint64_t size, used, quarantined, fences;
};

/*
 * @block_size is a power of two, and the largest extent. @freed is signalled whenever memory
 * comes back. It and @fabric are borrowed, and must outlive the pool.
 */
int pool_create(struct fabric *fabric, uint64_t size, size_t block_size, struct event *freed,
		struct pool **out, struct err *err);
void pool_destroy(struct pool *pool); /* all extents must be back */
void pool_usage(struct pool *pool, struct pool_usage *out);

static inline size_t pool_extent_size(size_t len)
{
	return (size_t)1 << log2_ceil(MAX(len, POOL_UNIT));
}

/*
 * Return: an extent with one reference, whose contents are stale and not zero; or NULL.
 * It is not from the first @skip blocks, and only as a @last_resort from one that awaits its fence.
 */
struct buf *pool_take(struct pool *pool, size_t len, unsigned skip, bool last_resort);

struct buf *buf_get(struct buf *buf);
void buf_put(struct buf *buf); /* takes NULL */
unsigned buf_block_index(const struct buf *buf);
void buf_quarantine(struct buf *buf);

/* The first @len bytes, as a store request wants them. */
struct fabric_window buf_window(const struct buf *buf, size_t len);
