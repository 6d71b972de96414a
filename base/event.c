#include "base/event.h"

#include "base/thread.h"

void event_init(struct event *event)
{
	*event = (struct event){ 0 };
	nosleep_mutex_init(&event->lock);
	pthread_cond_init(&event->cond, NULL);
}

void event_fini(struct event *event)
{
	pthread_cond_destroy(&event->cond);
	pthread_mutex_destroy(&event->lock);
}

uint64_t event_count(struct event *event)
{
	return event->count;
}

/* Both counters are sequentially consistent: either we see the sleeper, or it sees the count. */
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
		ret = cond_wait_until(&event->cond, &event->lock, deadline);
	event->sleepers--;
	return ret;
}
