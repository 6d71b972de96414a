/*
 * process.h: the lock on the library's process-wide state, and what fork() does to that state.
 *
 * Threading: any thread. fork() takes the lock too, so a child never inherits it locked.
 */
#pragma once

#include <stdint.h>

#include "base/lock.h"

LOCK_CLASS(library_lock);

extern struct library_lock process_lock;

/*
 * The preload defines this, so that its copy of the library has no fork handlers. Its own handler
 * resets the lock in the child, and calls buffer_forget_all() and queue_forget_all().
 */
extern const char process_handles_forks_itself __attribute__((weak, visibility("hidden")));

/* Return: a number that stays the same in a process, and differs in each child of fork(). */
unsigned process_generation(void);

/* Return: how often this process and its ancestors have forked. */
uint64_t process_forks(void) REQUIRES(library_lock);

/* Return: the time in milliseconds, from an arbitrary start. */
int64_t process_clock_ms(void);
