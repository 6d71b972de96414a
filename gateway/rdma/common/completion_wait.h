/* wait.h: the two ways to wait for a completion. Each lets go of @lock meanwhile. */
#pragma once

#include <errno.h>
#include <poll.h>
#include <sched.h>

#include "base/clock.h"
#include "rdma/common/conn_cache.h"

/* Both return 0 if it is worth looking again, or -ETIMEDOUT once @deadline has passed. */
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

/* It yields because there may be more requests than cores. */
static inline int wait_busy(struct conn_entry_lock *lock, int64_t deadline)
	REQUIRES(conn_entry_lock)
{
	UNLOCK(lock);
	sched_yield();
	LOCK(lock);
	return clock_now() < deadline ? 0 : -ETIMEDOUT;
}
