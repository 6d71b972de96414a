/*
 * event.h: an event count, to wait for a condition that several locks guard.
 *
 * Read the count, test the condition, and wait with the count that was read:
 * a signal in between is not lost.
 *
 * Threading: any thread. Its lock is a leaf.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

struct event {
	pthread_mutex_t lock;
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
