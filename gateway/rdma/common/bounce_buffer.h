/*
 * stage.h: the buffers that transfers pass through. There are few and they never move, so a fabric
 * registers each at most once, and memory is bounded however many requests there are.
 *
 * Threading: any thread. The pool's lock is a leaf.
 */
#pragma once

#include <pthread.h>

#include "base/util.h"
#include "turnstile.h"

#define STAGE_SIZE MIB
#define STAGES_MAX 64

struct stage {
	char *data;
	unsigned index; /* below STAGES_MAX */
	struct stage *next;
};

/* Each peer has a share, so that a silent one cannot keep all the stages. */
struct stage_pool {
	struct turnstile turnstile;
	pthread_mutex_t lock;
	struct stage *free; /* a stack, so that a light load touches and pins only a few */
	struct stage stages[STAGES_MAX];
};

/* @count is from 1 to STAGES_MAX. Return: 0 or -ENOMEM. */
int stage_pool_init(struct stage_pool *pool, unsigned count);
void stage_pool_fini(struct stage_pool *pool);

/* Return: a stage, or NULL if none came free by @deadline. */
struct stage *stage_take(struct stage_pool *pool, struct share *share, int64_t deadline);
void stage_return(struct stage_pool *pool, struct share *share, struct stage *stage);
