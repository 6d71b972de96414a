#include "base/workq.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/thread.h"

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
	pthread_mutex_init(&queue->lock, NULL);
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
