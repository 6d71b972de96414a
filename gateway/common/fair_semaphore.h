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

struct share {	       /* zeroed, it is ready */
	unsigned held; /* under the turnstile's lock */
};

struct turnstile {
	unsigned room, share_max; /* constant */
	pthread_mutex_t lock;
	unsigned inside;
	struct turnstile_waiter *waiters;
};

void turnstile_init(struct turnstile *turnstile, unsigned room, unsigned share_max);
void turnstile_fini(struct turnstile *turnstile);
unsigned turnstile_inside(struct turnstile *turnstile);

/* @share may be NULL. Return: whether there was room by @deadline. */
bool turnstile_enter(struct turnstile *turnstile, struct share *share, int64_t deadline);
void turnstile_leave(struct turnstile *turnstile, struct share *share);

/* Count one that is inside against another share, even if that is full. */
void turnstile_recharge(struct turnstile *turnstile, struct share *from, struct share *to);
