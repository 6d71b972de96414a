/*
 * event.h: an event count, for waiting on a condition that no single mutex guards.
 *
 * Read the count, test the condition, and then wait with the count that was read. A signal that
 * comes between the test and the wait is not lost.
 *
 * Threading: any thread. No other lock is taken while the event's own lock is held.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/lock.h"

LOCK_CLASS(event_lock);

struct event {
	struct event_lock lock; /* only for waiting on @cond; the counters are atomic */
	pthread_cond_t cond;
	_Atomic uint64_t count;
	atomic_uint sleepers;
};

void event_init(struct event *event);
void event_fini(struct event *event);
uint64_t event_count(struct event *event);
void event_signal(struct event *event);

/* Return: 0 once the count differs from @seen, or -ETIMEDOUT at @deadline. */
int event_wait(struct event *event, uint64_t seen, int64_t deadline);
