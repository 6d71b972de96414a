/*
 * stage.h: the buffers that transfers pass through. There are few and they never move, so a fabric
 * registers each at most once, and memory is bounded however many requests there are.
 *
 * Threading: any thread. The pool's lock is a leaf.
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

/* Each peer has a share, so that a silent one cannot keep all the stages. */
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

/* Return: a stage, or NULL if none came free by @deadline. */
struct bounce_buffer *bounce_buffer_take(struct bounce_pool *pool, struct fair_share *share,
					 int64_t deadline);
void bounce_buffer_return(struct bounce_pool *pool, struct fair_share *share,
			  struct bounce_buffer *buffer);
