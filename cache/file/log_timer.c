#include "log_timer.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/thread.h"
#include "base/util.h"

enum {
	WORKERS = 32
};

LOCK_CLASS(log_timers_lock);

struct log_timers {
	struct workq *workers;
	pthread_t dispatcher;

	struct log_timers_lock lock;
	pthread_cond_t wake, callback_ended;
	struct log_timer *queue GUARDED_BY(log_timers_lock); /* set and not running, by time */
	unsigned running GUARDED_BY(log_timers_lock);
	int64_t wake_at GUARDED_BY(log_timers_lock); /* when the dispatcher wakes by itself */
	bool stopping GUARDED_BY(log_timers_lock);
};

/* Most timers are set for the same span, so the place of a new one is near the end. */
static void enqueue_locked(struct log_timers *timers, struct log_timer *timer)
	REQUIRES(log_timers_lock)
{
	struct log_timer *before = timers->queue ? timers->queue->prev : NULL;

	while (before && before->at > timer->at)
		before = before == timers->queue ? NULL : before->prev;
	DL_APPEND_ELEM(timers->queue, before, timer);
	if (timer->at < timers->wake_at)
		pthread_cond_signal(&timers->wake);
}

static void run_callback(struct work *work)
{
	struct log_timer *timer = container_of(work, struct log_timer, work);
	struct log_timers *timers = timer->owner;

	timer->fire(timer);

	LOCK_GUARD(&timers->lock);
	timer->running = false;
	if (timer->at)
		enqueue_locked(timers, timer);
	if (timers->running-- == WORKERS)
		pthread_cond_signal(&timers->wake);
	pthread_cond_broadcast(&timers->callback_ended);
}

/*
 * A timer leaves the queue only when a worker is free for it. So cancelling one never has to wait
 * for the callbacks of others.
 */
static void *dispatch(void *arg)
{
	struct log_timers *timers = arg;
	LOCK_GUARD(&timers->lock);

	while (!timers->stopping) {
		struct log_timer *first = timers->running < WORKERS ? timers->queue : NULL;

		timers->wake_at = first ? first->at : FOREVER;
		if (!first || first->at > clock_now()) {
			cond_wait_until(&timers->wake, &timers->lock.mutex, timers->wake_at);
			continue;
		}
		DL_DELETE(timers->queue, first);
		first->at = 0;
		first->running = true;
		first->work.run = run_callback;
		timers->running++;
		workq_add(timers->workers, &first->work);
	}
	return NULL;
}

static void free_timers(struct log_timers *timers)
{
	if (timers->workers)
		workq_destroy(timers->workers);
	pthread_cond_destroy(&timers->callback_ended);
	pthread_cond_destroy(&timers->wake);
	pthread_mutex_destroy(&timers->lock.mutex);
	free(timers);
}

int log_timers_create(struct log_timers **out)
{
	struct log_timers *timers = calloc(1, sizeof(*timers));
	int ret;

	if (!timers)
		return -ENOMEM;
	nosleep_mutex_init(&timers->lock.mutex);
	pthread_cond_init(&timers->wake, NULL);
	pthread_cond_init(&timers->callback_ended, NULL);
	ret = workq_create("log-commit", WORKERS, &timers->workers)
		      ?: thread_start(&timers->dispatcher, "log-timer", dispatch, timers);
	if (ret)
		free_timers(timers);
	else
		*out = timers;
	return ret;
}

void log_timers_destroy(struct log_timers *timers)
{
	if (!timers)
		return;
	LOCK(&timers->lock);
	timers->stopping = true;
	pthread_cond_signal(&timers->wake);
	UNLOCK(&timers->lock);
	pthread_join(timers->dispatcher, NULL);
	free_timers(timers);
}

void log_timer_set(struct log_timers *timers, struct log_timer *timer, int64_t at)
{
	if (timer->at)
		return;

	LOCK_GUARD(&timers->lock);
	if (timer->at)
		return;
	timer->owner = timers;
	timer->at = at;
	if (!timer->running)
		enqueue_locked(timers, timer);
}

void log_timer_cancel(struct log_timer *timer, bool (*is_needed)(struct log_timer *timer))
{
	struct log_timers *timers = timer->owner;

	if (!timers)
		return;

	LOCK_GUARD(&timers->lock);
	while (!is_needed(timer)) {
		if (timer->at && !timer->running)
			DL_DELETE(timers->queue, timer);
		timer->at = 0;
		if (!timer->running)
			return;
		pthread_cond_wait(&timers->callback_ended, &timers->lock.mutex);
	}
}
