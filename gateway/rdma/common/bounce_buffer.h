/*
 * bounce_buffer.h: the pool of buffers that transfers pass through, between the back end and a
 * fabric.
 *
 * There is a fixed number of buffers at fixed addresses. So a fabric registers each at most once,
 * and memory use is bounded however many requests there are.
 *
 * Threading: any thread. No other lock is taken under the pool's.
 */
#pragma once

#include "base/lock.h"
#include "base/util.h"
#include "common/fair_semaphore.h"

#define BOUNCE_BUFFER_SIZE MIB
#define BOUNCE_BUFFERS_MAX 64

struct bounce_buffer {
	char *data;
	unsigned index; /* below BOUNCE_BUFFERS_MAX */
	struct bounce_buffer *next;
};

LOCK_CLASS(bounce_pool_lock);

/*
 * The semaphore hands out buffers in order of arrival. It limits each peer to a quarter of them, so
 * that a peer that stops responding cannot tie up the whole pool.
 */
struct bounce_pool {
	struct fair_semaphore semaphore;
	struct bounce_buffer buffers[BOUNCE_BUFFERS_MAX];

	struct bounce_pool_lock lock;
	/* The free list is a stack, so that a light load touches and pins only a few buffers. */
	struct bounce_buffer *free GUARDED_BY(bounce_pool_lock);
};

/* @count is from 1 to BOUNCE_BUFFERS_MAX. Return: 0 or -ENOMEM. */
int bounce_pool_init(struct bounce_pool *pool, unsigned count);
void bounce_pool_fini(struct bounce_pool *pool);

/*
 * Wait for a buffer, and count it against @share, the peer's quota of buffers. Return: NULL if none
 * is free by @deadline.
 */
struct bounce_buffer *bounce_buffer_take(struct bounce_pool *pool, struct fair_share *share,
					 int64_t deadline);
void bounce_buffer_return(struct bounce_pool *pool, struct fair_share *share,
			  struct bounce_buffer *buffer);
