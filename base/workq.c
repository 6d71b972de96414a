#include "base/workq.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/thread.h"
#include "base/util.h"

struct workq {
	const char *name;
	pthread_mutex_t lock;
	pthread_cond_t wake;
	struct work *jobs;
	unsigned queued, idle, started, max_threads;
	bool closing;
	pthread_t threads[];
};

static void *worker(void *arg)
{
	struct workq *queue = arg;

	pthread_mutex_lock(&queue->lock);
	while (queue->jobs || !queue->closing) {
		struct work *work = queue->jobs;

		if (!work) {
			pthread_cond_wait(&queue->wake, &queue->lock);
			continue;
		}
		DL_DELETE(queue->jobs, work);
		queue->queued--;
		queue->idle--;
		pthread_mutex_unlock(&queue->lock);
		work->run(work);
		pthread_mutex_lock(&queue->lock);
		queue->idle++;
	}
	pthread_mutex_unlock(&queue->lock);
	return NULL;
}

static int grow_locked(struct workq *queue)
{
	int ret = thread_start(&queue->threads[queue->started], queue->name, worker, queue);

	if (ret)
		return ret;
	queue->started++;
	queue->idle++;
	return 0;
}

int workq_create(const char *name, unsigned max_threads, struct workq **out)
{
	struct workq *queue = calloc(1, sizeof(*queue) + max_threads * sizeof(pthread_t));
	int ret;

	if (!queue)
		return -ENOMEM;
	queue->name = name;
	queue->max_threads = max_threads;
	nosleep_mutex_init(&queue->lock);
	pthread_cond_init(&queue->wake, NULL);
	pthread_mutex_lock(&queue->lock);
	ret = grow_locked(queue);
	pthread_mutex_unlock(&queue->lock);
	if (ret) {
		workq_destroy(queue);
		return ret;
	}
	*out = queue;
	return 0;
}

void workq_destroy(struct workq *queue)
{
	pthread_mutex_lock(&queue->lock);
	queue->closing = true;
	pthread_cond_broadcast(&queue->wake);
	pthread_mutex_unlock(&queue->lock);
	for (unsigned i = 0; i < queue->started; i++)
		pthread_join(queue->threads[i], NULL);
	pthread_cond_destroy(&queue->wake);
	pthread_mutex_destroy(&queue->lock);
	free(queue);
}

void workq_add(struct workq *queue, struct work *work)
{
	LOCK_GUARD(&queue->lock);

	DL_APPEND(queue->jobs, work);
	queue->queued++;
	/* If no thread can start, those that run already get to the job. */
	if (queue->queued > queue->idle && queue->started < queue->max_threads && !queue->closing)
		grow_locked(queue);
	pthread_cond_signal(&queue->wake);
}

struct batch {
	struct workq *queue;
	void (*job)(void *item);
	char *next, *end;
	size_t size;
	unsigned hands; /* this, and @next, under the queue's lock */
	pthread_cond_t finished;
};

struct hand {
	struct work work;
	struct batch *batch;
};

/* Lets go of the lock meanwhile. */
static void take_items_locked(struct batch *batch)
{
	while (batch->next < batch->end) {
		void *item = batch->next;

		batch->next += batch->size;
		pthread_mutex_unlock(&batch->queue->lock);
		batch->job(item);
		pthread_mutex_lock(&batch->queue->lock);
	}
}

static void lend_hand(struct work *work)
{
	struct batch *batch = container_of(work, struct hand, work)->batch;
	LOCK_GUARD(&batch->queue->lock);

	take_items_locked(batch);
	if (--batch->hands == 0)
		pthread_cond_signal(&batch->finished);
}

/* The caller works too, so a lone item needs no thread, and a lack of memory only costs time. */
void workq_run_each(struct workq *queue, void (*job)(void *item), void *items, size_t count,
		    size_t size)
{
	unsigned wanted = count ? MIN(count - 1, queue->max_threads) : 0;
	struct hand *hands = wanted ? calloc(wanted, sizeof(*hands)) : NULL;
	struct batch batch = {
		queue, job, items, items, size, hands ? wanted : 0, PTHREAD_COND_INITIALIZER
	};

	if (count)
		batch.end += count * size;
	for (unsigned i = 0; hands && i < wanted; i++) {
		hands[i] = (struct hand){ .work.run = lend_hand, .batch = &batch };
		workq_add(queue, &hands[i].work);
	}
	pthread_mutex_lock(&queue->lock);
	take_items_locked(&batch);
	while (batch.hands)
		pthread_cond_wait(&batch.finished, &queue->lock);
	pthread_mutex_unlock(&queue->lock);
	pthread_cond_destroy(&batch.finished);
	free(hands);
}
