/*
 * workq.h: a thread pool. Jobs start in the order of their arrival, and threads are created as they
 * are needed.
 *
 * Threading: any thread. No job runs, and no other lock is taken, under the queue's lock.
 */
#pragma once

#include <stddef.h>

struct workq;

struct work { /* the caller's memory; the queue is done with it once run() is called */
	void (*run)(struct work *work);
	struct work *prev, *next; /* private to the queue */
};

/*
 * @name is borrowed. The first thread starts at once, so that workq_add() cannot fail for lack of a
 * thread.
 */
int workq_create(const char *name, unsigned max_threads, struct workq **out);
void workq_destroy(struct workq *queue); /* runs what is queued first */
void workq_add(struct workq *queue, struct work *work);

/* Run @job in parallel on each of the @count items of @size bytes, and wait for all of them. */
void workq_run_each(struct workq *queue, void (*job)(void *item), void *items, size_t count,
		    size_t size);
