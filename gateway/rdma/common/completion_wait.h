/* wait.h: the two ways to wait for a completion. Each lets go of @lock meanwhile. */
#pragma once

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>

#include "base/clock.h"

/* Both return 0 if it is worth looking again, or -ETIMEDOUT once @deadline has passed. */
static inline int wait_asleep(pthread_mutex_t *lock, struct pollfd *fds, nfds_t count,
			      int64_t deadline)
{
	int64_t left = deadline - clock_now();
	struct timespec span = { .tv_sec = left / SEC, .tv_nsec = left % SEC };
	int ready;

	if (left <= 0)
		return -ETIMEDOUT;
	pthread_mutex_unlock(lock);
	ready = ppoll(fds, count, &span, NULL);
	pthread_mutex_lock(lock);
	return ready ? 0 : -ETIMEDOUT;
}

/* It yields because there may be more requests than cores. */
static inline int wait_busy(pthread_mutex_t *lock, int64_t deadline)
{
	pthread_mutex_unlock(lock);
	sched_yield();
	pthread_mutex_lock(lock);
	return clock_now() < deadline ? 0 : -ETIMEDOUT;
}
