#include "base/event.h"

#include "base/thread.h"

void event_init(struct event *event)
{
	*event = (struct event){ 0 };
	nosleep_mutex_init(&event->lock.mutex);
	pthread_cond_init(&event->cond, NULL);
}

void event_fini(struct event *event)
{
	pthread_cond_destroy(&event->cond);
	pthread_mutex_destroy(&event->lock.mutex);
}

uint64_t event_count(struct event *event)
{
	return event->count;
}

/*
 * Skipping the lock and the broadcast when no thread is waiting is safe, because count and sleepers
 * are sequentially consistent atomics. If a thread starts to wait just now, either we see its
 * increment of sleepers, or it sees our increment of count.
 */
void event_signal(struct event *event)
{
	event->count++;
	if (event->sleepers) {
		LOCK_GUARD(&event->lock);
		pthread_cond_broadcast(&event->cond);
	}
}

int event_wait(struct event *event, uint64_t seen, int64_t deadline)
{
	LOCK_GUARD(&event->lock);
	int ret = 0;

	event->sleepers++;
	while (event->count == seen && !ret)
		ret = cond_wait_until(&event->cond, &event->lock.mutex, deadline);
	event->sleepers--;
	return ret;
}
