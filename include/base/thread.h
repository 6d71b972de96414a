/* thread.h: starting threads that leave signals to the main thread, and waiting with a deadline. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>

#include "base/lock.h"
#include "base/nosleep.h"

/* Start a thread with all asynchronous signals blocked. @name has at most 15 characters. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *arg);

/* Wait until signalled (0) or until clock_now() passes @deadline (-ETIMEDOUT). */
int cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, int64_t deadline);

/* Like sem_wait(), but a signal does not end the wait. */
static inline void semaphore_wait(sem_t *semaphore)
{
	might_sleep("waiting on a semaphore");
	while (sem_wait(semaphore))
		;
}
