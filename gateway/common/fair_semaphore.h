/*
 * turnstile.h: room for so many at once, given out in order of arrival.
 *
 * Each may also count against a share, which has a limit of its own. One whose share is full
 * does not hold up those behind it.
 *
 * Threading: any thread. The lock is a leaf.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct fair_share {    /* zeroed, it is ready */
	unsigned held; /* under the turnstile's lock */
};

struct fair_semaphore {
	unsigned capacity, share_max; /* constant */
	pthread_mutex_t lock;
	unsigned in_use;
	struct fair_semaphore_waiter *waiters;
};

void fair_semaphore_init(struct fair_semaphore *sem, unsigned capacity, unsigned share_max);
void fair_semaphore_fini(struct fair_semaphore *sem);
unsigned fair_semaphore_in_use(struct fair_semaphore *sem);

/* @share may be NULL. Return: whether there was room by @deadline. */
bool fair_semaphore_acquire(struct fair_semaphore *sem, struct fair_share *share, int64_t deadline);
void fair_semaphore_release(struct fair_semaphore *sem, struct fair_share *share);

/* Count one that is inside against another share, even if that is full. */
void fair_semaphore_move(struct fair_semaphore *sem, struct fair_share *from,
			 struct fair_share *to);
