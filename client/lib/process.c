#include "process.h"

#include <time.h>

struct library_lock process_lock = { PTHREAD_MUTEX_INITIALIZER };

static unsigned generation; /* changes only while a new child has a single thread */
static uint64_t forks GUARDED_BY(library_lock);

static void before_fork(void) ACQUIRES(library_lock)
{
	LOCK(&process_lock);
	forks++;
}

static void in_parent(void) RELEASES(library_lock)
{
	UNLOCK(&process_lock);
}

static void in_child(void) RELEASES(library_lock)
{
	generation++;
	UNLOCK(&process_lock);
}

__attribute__((constructor(101))) static void watch_forks(void)
{
	if (!&process_handles_forks_itself)
		pthread_atfork(before_fork, in_parent, in_child);
}

unsigned process_generation(void)
{
	return generation;
}

uint64_t process_forks(void)
{
	return forks;
}

int64_t process_clock_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
