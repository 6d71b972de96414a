/*
 * fair_semaphore.h: a counting semaphore that serves its waiters in the order of their arrival.
 *
 * A slot can also be charged to a share, such as that of one RDMA peer. Each share may hold only a
 * limited number of slots, and a waiter whose share is full does not block those behind it.
 *
 * Threading: any thread. The lock is a leaf.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/lock.h"

LOCK_CLASS(fair_semaphore_lock);

/* Initialize it by zeroing it. */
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

/* Charge a slot that is held by the share @from to the share @to, even if that one is full. */
void fair_semaphore_move(struct fair_semaphore *sem, struct fair_share *from,
			 struct fair_share *to);
