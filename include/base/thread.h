/* thread.h: threads that leave signals to the main one, and waits on the monotonic clock. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "base/nosleep.h"

/* Start a thread with all asynchronous signals blocked. @name has at most 15 characters. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *arg);

/* Wait until signalled (0) or until clock_now() passes @deadline (-ETIMEDOUT). */
int cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, int64_t deadline);

static inline pthread_mutex_t *lock_guard_enter(pthread_mutex_t *lock)
{
	pthread_mutex_lock(lock);
	return lock;
}

static inline void lock_guard_leave(pthread_mutex_t *const *lock)
{
	pthread_mutex_unlock(*lock);
}

/* Hold @lock to the end of the scope. Keep it out of functions that use goto. */
#define LOCK_GUARD(lock)                                                                           \
	__attribute__((cleanup(lock_guard_leave), unused)) pthread_mutex_t *const lock_guard =     \
		lock_guard_enter(lock)
