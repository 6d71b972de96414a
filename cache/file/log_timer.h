/*
 * log_timer.h: the timers of a mount's logs, and the threads that run them. A timer that is not set
 * costs nothing. A callback may wait for the store, so many can run at once.
 *
 * Ownership: a timer is the caller's memory. It may be freed once log_timer_cancel() has stopped
 * it. Threading: any thread. One timer's callback never runs twice at once. Blocking:
 * log_timer_set() never sleeps. The others wait for a callback that is running.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/workq.h"

struct log_timers;

struct log_timer {
	void (*fire)(struct log_timer *timer);

	/* Private to log_timer.c. */
	_Atomic int64_t at;		    /* by clock_now(); 0 if it is not set */
	_Atomic(struct log_timers *) owner; /* NULL if it has never been set */
	bool running;
	struct work work;
	struct log_timer *prev, *next;
};

int log_timers_create(struct log_timers **out);
void log_timers_destroy(struct log_timers *timers); /* accepts NULL; no timer may be set */

/* Have @timer->fire() called once, at @at or later. If the timer is set already, it stays as it is.
 */
void log_timer_set(struct log_timers *timers, struct log_timer *timer, int64_t at);

/*
 * Stop the timer, and wait for its callback, unless @is_needed() says that somebody may still set
 * it. That function is called under the timers' lock.
 */
void log_timer_cancel(struct log_timer *timer, bool (*is_needed)(struct log_timer *timer));
