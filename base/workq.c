#include "base/workq.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/thread.h"
#include "base/util.h"

LOCK_CLASS(workq_lock);

struct workq {
	const char *name;
	unsigned max_threads;

	struct workq_lock lock;
	pthread_cond_t wake;
	struct work *jobs GUARDED_BY(workq_lock);
	unsigned queued GUARDED_BY(workq_lock); /* the length of @jobs */
	unsigned idle GUARDED_BY(workq_lock);	/* threads that are not running a job */
	bool closing GUARDED_BY(workq_lock);

	/*
	 * The threads that have been started. These two fields change under the lock until @closing
	 * is set, and after that they are read without the lock.
	 */
	unsigned started;
	pthread_t threads[];
};

static void *worker(void *arg)
{
	struct workq *queue = arg;

	LOCK(&queue->lock);
	while (queue->jobs || !queue->closing) {
		struct work *work = queue->jobs;

		if (!work) {
			pthread_cond_wait(&queue->wake, &queue->lock.mutex);
			continue;
		}
		DL_DELETE(queue->jobs, work);
		queue->queued--;
		queue->idle--;
		UNLOCK(&queue->lock);
		work->run(work);
		LOCK(&queue->lock);
		queue->idle++;
	}
	UNLOCK(&queue->lock);
	return NULL;
}

static int start_worker(struct workq *queue) REQUIRES(workq_lock)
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
	nosleep_mutex_init(&queue->lock.mutex);
	pthread_cond_init(&queue->wake, NULL);
	LOCK(&queue->lock);
	ret = start_worker(queue);
	UNLOCK(&queue->lock);
	if (ret) {
		workq_destroy(queue);
		return ret;
	}
	*out = queue;
	return 0;
}

void workq_destroy(struct workq *queue)
{
	LOCK(&queue->lock);
	queue->closing = true;
	pthread_cond_broadcast(&queue->wake);
	UNLOCK(&queue->lock);
	for (unsigned i = 0; i < queue->started; i++)
		pthread_join(queue->threads[i], NULL);
	pthread_cond_destroy(&queue->wake);
	pthread_mutex_destroy(&queue->lock.mutex);
	free(queue);
}

void workq_add(struct workq *queue, struct work *work)
{
	LOCK_GUARD(&queue->lock);

	DL_APPEND(queue->jobs, work);
	queue->queued++;
	/* If a new thread cannot start, one of the existing threads will get to the job. */
	if (queue->queued > queue->idle && queue->started < queue->max_threads && !queue->closing)
		start_worker(queue);
	pthread_cond_signal(&queue->wake);
}

/*
 * The items of one workq_run_each() call, which the calling thread and some of the queue's threads
 * (its "helpers") take one at a time.
 */
struct workq_batch {
	struct workq *queue;
	void (*job)(void *item);
	char *next GUARDED_BY(workq_lock); /* the first item that no thread has taken */
	char *end;
	size_t size;
	unsigned helpers GUARDED_BY(workq_lock); /* how many have not finished */
	pthread_cond_t finished;
};

struct batch_helper {
	struct work work;
	struct workq_batch *batch;
};

/* Run items until none is left. The lock is released while each one runs. */
static void run_items(struct workq_batch *batch) REQUIRES(workq_lock)
{
	while (batch->next < batch->end) {
		void *item = batch->next;

		batch->next += batch->size;
		UNLOCK(&batch->queue->lock);
		batch->job(item);
		LOCK(&batch->queue->lock);
	}
}

static void run_helper(struct work *work)
{
	struct workq_batch *batch = container_of(work, struct batch_helper, work)->batch;
	LOCK_GUARD(&batch->queue->lock);

	run_items(batch);
	if (--batch->helpers == 0)
		pthread_cond_signal(&batch->finished);
}

/*
 * The calling thread runs items too. So a single item needs no other thread, and if there is no
 * memory for the helpers, the work only takes longer.
 */
void workq_run_each(struct workq *queue, void (*job)(void *item), void *items, size_t count,
		    size_t size)
{
	unsigned wanted = count ? MIN(count - 1, queue->max_threads) : 0;
	struct batch_helper *helpers = wanted ? calloc(wanted, sizeof(*helpers)) : NULL;
	struct workq_batch batch = {
		queue, job, items, items, size, helpers ? wanted : 0, PTHREAD_COND_INITIALIZER
	};

	if (count)
		batch.end += count * size;
	for (unsigned i = 0; helpers && i < wanted; i++) {
		helpers[i] = (struct batch_helper){ .work.run = run_helper, .batch = &batch };
		workq_add(queue, &helpers[i].work);
	}
	LOCK(&queue->lock);
	run_items(&batch);
	while (batch.helpers)
		pthread_cond_wait(&batch.finished, &queue->lock.mutex);
	UNLOCK(&queue->lock);
	pthread_cond_destroy(&batch.finished);
	free(helpers);
}
