/*
 * extent.h: allocating an extent, for tests in which the pool may be full but malloc() never fails.
 */
#pragma once

#include "unit.h"

#include "pool/pool.h"

/* Return: NULL if the pool has no room. */
static inline struct buf *try_extent(struct pool *pool, size_t len, unsigned skip)
{
	struct buf *buf;
	int ret = pool_take(pool, len, skip, &buf);

	assert_int_equal(ret, buf ? 0 : -EAGAIN);
	return buf;
}
