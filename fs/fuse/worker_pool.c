/*
 * A request keeps its thread while it waits for the store, so there have to be many threads. Any
 * request may be a write of 1 MiB, and libfuse's own loop gives each thread a buffer of that size.
 * The kernel hands requests to the threads in turn, so a single writer soon makes all of them
 * resident.
 *
 * Here only a few threads read at a time, and the buffers are shared. A small request is copied
 * out, so a buffer is held only by a thread that is reading, or is serving a large request.
 */
#include "worker_pool.h"

#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/thread.h"
#include "base/util.h"

enum {
	THREADS_MAX = 1024,
	READERS_MAX = 2,
	IDLE_THREADS_MAX = 32,
	SPARE_BUFFERS_MAX = 32
};

#define SMALL_REQUEST_MAX (8 * KIB)

struct fuse_worker {
	struct worker_pool *pool;
	pthread_t thread;
	struct fuse_worker *prev, *next;
	struct fuse_buf buffer; /* libfuse allocates its memory, if it has none */
	uint64_t small_request[SMALL_REQUEST_MAX / sizeof(uint64_t)];
};

struct worker_pool {
	struct fuse_session *session;
	sem_t ended;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t reader_wanted;
	struct fuse_worker *list;
	unsigned count, readers, idle;
	bool reader_pending; /* a thread has been woken or started, and is yet to read */
	bool stopping;
	int error;
	struct fuse_buf spares[SPARE_BUFFERS_MAX + 1];
	unsigned spare_count;
	unsigned buffers_in_use; /* buffers that threads have, to read into or to serve from */
};

static void *run_worker(void *arg);

static int add_worker_locked(struct worker_pool *pool)
{
	struct fuse_worker *worker = malloc(sizeof(*worker));
	int ret;

	if (!worker)
		return -ENOMEM;
	worker->pool = pool;
	worker->buffer = (struct fuse_buf){ 0 };
	ret = thread_start(&worker->thread, "fuse", run_worker, worker);
	if (ret) {
		free(worker);
		return ret;
	}
	DL_APPEND(pool->list, worker);
	pool->count++;
	return 0;
}

/* If no thread can start, the next that ends its request reads. */
static void wake_reader_locked(struct worker_pool *pool)
{
	if (pool->idle)
		pthread_cond_signal(&pool->reader_wanted);
	pool->reader_pending =
		pool->idle || (pool->count < THREADS_MAX && add_worker_locked(pool) == 0);
}

/* There are about as many spares as buffers in use, so they go after a burst of writes. */
static void put_buffer_locked(struct fuse_worker *worker)
{
	struct worker_pool *pool = worker->pool;

	if (!worker->buffer.mem)
		return;
	pool->buffers_in_use--;
	pool->spares[pool->spare_count++] = worker->buffer;
	worker->buffer = (struct fuse_buf){ 0 };
	while (pool->spare_count > MIN(MAX(pool->buffers_in_use, READERS_MAX), SPARE_BUFFERS_MAX))
		free(pool->spares[--pool->spare_count].mem);
}

static void remove_worker_locked(struct fuse_worker *worker)
{
	DL_DELETE(worker->pool->list, worker);
	worker->pool->count--;
	pthread_detach(worker->thread);
	free(worker);
}

/* Wait for a turn to read. Return: false if the thread is to end, and @worker may then be gone. */
static bool begin_reading(struct fuse_worker *worker)
{
	struct worker_pool *pool = worker->pool;
	LOCK_GUARD(&pool->lock);

	put_buffer_locked(worker);
	for (; !pool->stopping && pool->readers == READERS_MAX; pool->idle--) {
		if (pool->idle == IDLE_THREADS_MAX) {
			remove_worker_locked(worker);
			return false;
		}
		pool->idle++;
		pthread_cond_wait(&pool->reader_wanted, &pool->lock);
	}
	if (pool->stopping)
		return false;
	pool->readers++;
	pool->buffers_in_use++;
	pool->reader_pending = false;
	if (pool->spare_count)
		worker->buffer = pool->spares[--pool->spare_count];
	return true;
}

static void end_reading(struct fuse_worker *worker, bool keep_buffer)
{
	struct worker_pool *pool = worker->pool;
	LOCK_GUARD(&pool->lock);

	if (!keep_buffer)
		put_buffer_locked(worker);
	if (--pool->readers == 0 && !pool->reader_pending && !pool->stopping)
		wake_reader_locked(pool);
}

/* Only here can the thread be cancelled. Return: the request's size, 0 at the end, or -errno. */
static int receive(struct fuse_worker *worker)
{
	int ret;

	pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
	do
		ret = fuse_session_receive_buf(worker->pool->session, &worker->buffer);
	while (ret == -EINTR);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	return ret;
}

/* Not inlined: AddressSanitizer trips over the variables of a frame that was cancelled. */
static __attribute__((noinline)) void serve(struct fuse_worker *worker)
{
	struct fuse_buf request = worker->buffer;
	bool small = request.size <= sizeof(worker->small_request);

	if (small)
		request.mem = memcpy(worker->small_request, request.mem, request.size);
	end_reading(worker, !small);
	fuse_session_process_buf(worker->pool->session, &request);
}

static void end_session(struct worker_pool *pool, int error)
{
	LOCK_GUARD(&pool->lock);

	pool->error = pool->error ?: error;
	pool->stopping = true;
	pthread_cond_broadcast(&pool->reader_wanted);
	sem_post(&pool->ended);
}

static void *run_worker(void *arg)
{
	struct fuse_worker *worker = arg;
	struct worker_pool *pool = worker->pool;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	while (begin_reading(worker)) {
		int ret = receive(worker);

		if (ret > 0)
			serve(worker);
		if (ret <= 0 || fuse_session_exited(pool->session))
			end_session(pool, MIN(ret, 0));
	}
	return NULL;
}

/* Once the session has ended, no thread adds to the list or leaves it. */
static void stop_workers(struct worker_pool *pool)
{
	struct fuse_worker *worker, *next;

	end_session(pool, 0);
	DL_FOREACH(pool->list, worker)
		pthread_cancel(worker->thread);
	DL_FOREACH_SAFE(pool->list, worker, next) {
		pthread_join(worker->thread, NULL);
		free(worker->buffer.mem);
		free(worker);
	}
	while (pool->spare_count)
		free(pool->spares[--pool->spare_count].mem);
}

static int start_workers(struct worker_pool *pool)
{
	LOCK_GUARD(&pool->lock);

	return add_worker_locked(pool);
}

static bool is_connected(struct fuse_session *session)
{
	struct pollfd device = { .fd = fuse_session_fd(session) };

	return poll(&device, 1, 0) <= 0;
}

/* libfuse's signal handlers mark the session as exited, and interrupt the wait. */
int worker_pool_run(struct fuse_session *session)
{
	struct worker_pool pool = { .session = session };
	int ret;

	sem_init(&pool.ended, 0, 0);
	nosleep_mutex_init(&pool.lock);
	pthread_cond_init(&pool.reader_wanted, NULL);
	ret = start_workers(&pool);
	while (!ret && !fuse_session_exited(session) && sem_wait(&pool.ended))
		;
	stop_workers(&pool);
	pthread_cond_destroy(&pool.reader_wanted);
	pthread_mutex_destroy(&pool.lock);
	sem_destroy(&pool.ended);
	fuse_session_reset(session);
	return ret ?: pool.error ?: is_connected(session);
}
