/*
 * fair_semaphore.h: a counting semaphore that serves its waiters in the order of their arrival.
 *
 * A slot (one unit of the count) can also be charged to a share, which is the quota of one user,
 * such as an RDMA peer. Each share may hold only a limited number of slots. A waiter whose share is
 * at that limit does not block the waiters behind it.
 *
 * Threading: any thread. No other lock is taken while the semaphore's lock is held.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/lock.h"

LOCK_CLASS(fair_semaphore_lock);

/* Counts the slots that one user holds. Initialize it by zeroing it. */
struct fair_share {
	unsigned held GUARDED_BY(fair_semaphore_lock); /* slots */
};

struct fair_semaphore {
	/* Constant: the number of slots, and the most that one share may hold. */
	unsigned capacity, share_max;

	struct fair_semaphore_lock lock;
	unsigned in_use GUARDED_BY(fair_semaphore_lock);
	struct fair_semaphore_waiter *waiters GUARDED_BY(fair_semaphore_lock);
};

void fair_semaphore_init(struct fair_semaphore *sem, unsigned capacity, unsigned share_max);
void fair_semaphore_fini(struct fair_semaphore *sem);
unsigned fair_semaphore_in_use(struct fair_semaphore *sem);

/* Take a slot, and charge it to @share unless that is NULL. Return: false if @deadline passed. */
bool fair_semaphore_acquire(struct fair_semaphore *sem, struct fair_share *share, int64_t deadline);
void fair_semaphore_release(struct fair_semaphore *sem, struct fair_share *share);

/* Move one held slot from the share @from to the share @to, even if @to is at its limit. */
void fair_semaphore_move(struct fair_semaphore *sem, struct fair_share *from,
			 struct fair_share *to);
