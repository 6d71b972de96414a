/*
 * nosleep.h: mutexes under which a thread must not sleep, log or touch the disk.
 *
 * Use them for the locks that unrelated requests share, and for any lock that is taken while such a
 * lock is held. Debug and sanitized builds abort, with a stack trace, if a thread that holds a
 * no-sleep mutex:
 *
 * - makes one of the calls that nosleep.c lists, such as close(), pread() or usleep();
 * - logs, at any level, unless DEFER_LOGS() holds the line back;
 * - waits on a condition variable, unless the wait releases the thread's only no-sleep mutex;
 * - takes an ordinary mutex, whose holder may be asleep.
 *
 * In other builds they are ordinary mutexes, and nothing is checked.
 */
#pragma once

#include <pthread.h>

#include "config.h"

#if CHECK_LOCKS

/* Initialise a no-sleep mutex. It is then locked, unlocked and destroyed like any other. */
void nosleep_mutex_init(pthread_mutex_t *mutex);

/*
 * Abort if the thread holds a no-sleep mutex. Call this before anything that may sleep and that
 * nosleep.c does not wrap. @what names the operation in the error message.
 */
void might_sleep(const char *what);

#else

static inline void nosleep_mutex_init(pthread_mutex_t *mutex)
{
	pthread_mutex_init(mutex, NULL);
}

static inline void might_sleep(const char *what)
{
}

#endif
