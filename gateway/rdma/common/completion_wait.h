/*
 * completion_wait.h: the two ways to wait for a completion: sleeping in poll, and busy polling.
 *
 * Both release @lock while they wait. Both return -ETIMEDOUT once @deadline has passed, and
 * otherwise 0, after which the caller should check for its completion again.
 */
#pragma once

#include <errno.h>
#include <poll.h>
#include <sched.h>

#include "base/clock.h"
#include "rdma/common/conn_cache.h"

static inline int wait_asleep(struct conn_entry_lock *lock, struct pollfd *fds, nfds_t count,
			      int64_t deadline) REQUIRES(conn_entry_lock)
{
	int64_t left = deadline - clock_now();
	struct timespec span = { .tv_sec = left / SEC, .tv_nsec = left % SEC };
	int ready;

	if (left <= 0)
		return -ETIMEDOUT;
	UNLOCK(lock);
	ready = ppoll(fds, count, &span, NULL);
	LOCK(lock);
	return ready ? 0 : -ETIMEDOUT;
}

/* This yields the CPU, because there may be more polling threads than cores. */
static inline int wait_busy(struct conn_entry_lock *lock, int64_t deadline)
	REQUIRES(conn_entry_lock)
{
	UNLOCK(lock);
	sched_yield();
	LOCK(lock);
	return clock_now() < deadline ? 0 : -ETIMEDOUT;
}
