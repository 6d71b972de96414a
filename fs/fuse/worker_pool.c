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

struct worker {
	struct workers *all;
	pthread_t thread;
	struct worker *prev, *next;
	struct fuse_buf buffer; /* libfuse allocates its memory, if it has none */
	uint64_t small_request[SMALL_REQUEST_MAX / sizeof(uint64_t)];
};

struct workers {
	struct fuse_session *session;
	sem_t ended;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t reader_wanted;
	struct worker *list;
	unsigned count, readers, idle;
	bool summoned; /* a thread has been woken or started, and is yet to read */
	bool stopping;
	int error;
	struct fuse_buf spares[SPARE_BUFFERS_MAX + 1];
	unsigned spare_count;
	unsigned lent; /* buffers that threads have, to read into or to serve from */
};

static void *run_worker(void *arg);

static int add_worker_locked(struct workers *all)
{
	struct worker *worker = malloc(sizeof(*worker));
	int ret;

	if (!worker)
		return -ENOMEM;
	worker->all = all;
	worker->buffer = (struct fuse_buf){ 0 };
	ret = thread_start(&worker->thread, "fuse", run_worker, worker);
	if (ret) {
		free(worker);
		return ret;
	}
	DL_APPEND(all->list, worker);
	all->count++;
	return 0;
}

/* If no thread can start, the next that ends its request reads. */
static void summon_reader_locked(struct workers *all)
{
	if (all->idle)
		pthread_cond_signal(&all->reader_wanted);
	all->summoned = all->idle || (all->count < THREADS_MAX && add_worker_locked(all) == 0);
}

/* There are about as many spares as buffers in use, so they go after a burst of writes. */
static void put_buffer_locked(struct worker *worker)
{
	struct workers *all = worker->all;

	if (!worker->buffer.mem)
		return;
	all->lent--;
	all->spares[all->spare_count++] = worker->buffer;
	worker->buffer = (struct fuse_buf){ 0 };
	while (all->spare_count > MIN(MAX(all->lent, READERS_MAX), SPARE_BUFFERS_MAX))
		free(all->spares[--all->spare_count].mem);
}

static void remove_worker_locked(struct worker *worker)
{
	DL_DELETE(worker->all->list, worker);
	worker->all->count--;
	pthread_detach(worker->thread);
	free(worker);
}

/* Wait for a turn to read. Return: false if the thread is to end, and @worker may then be gone. */
static bool begin_reading(struct worker *worker)
{
	struct workers *all = worker->all;
	LOCK_GUARD(&all->lock);

	put_buffer_locked(worker);
	for (; !all->stopping && all->readers == READERS_MAX; all->idle--) {
		if (all->idle == IDLE_THREADS_MAX) {
			remove_worker_locked(worker);
			return false;
		}
		all->idle++;
		pthread_cond_wait(&all->reader_wanted, &all->lock);
	}
	if (all->stopping)
		return false;
	all->readers++;
	all->lent++;
	all->summoned = false;
	if (all->spare_count)
		worker->buffer = all->spares[--all->spare_count];
	return true;
}

static void end_reading(struct worker *worker, bool keep_buffer)
{
	struct workers *all = worker->all;
	LOCK_GUARD(&all->lock);

	if (!keep_buffer)
		put_buffer_locked(worker);
	if (--all->readers == 0 && !all->summoned && !all->stopping)
		summon_reader_locked(all);
}

/* Only here can the thread be cancelled. Return: the request's size, 0 at the end, or -errno. */
static int receive(struct worker *worker)
{
	int ret;

	pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
	do
		ret = fuse_session_receive_buf(worker->all->session, &worker->buffer);
	while (ret == -EINTR);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	return ret;
}

/* Not inlined: AddressSanitizer trips over the variables of a frame that was cancelled. */
static __attribute__((noinline)) void serve(struct worker *worker)
{
	struct fuse_buf request = worker->buffer;
	bool small = request.size <= sizeof(worker->small_request);

	if (small)
		request.mem = memcpy(worker->small_request, request.mem, request.size);
	end_reading(worker, !small);
	fuse_session_process_buf(worker->all->session, &request);
}

static void end_session(struct workers *all, int error)
{
	LOCK_GUARD(&all->lock);

	all->error = all->error ?: error;
	all->stopping = true;
	pthread_cond_broadcast(&all->reader_wanted);
	sem_post(&all->ended);
}

static void *run_worker(void *arg)
{
	struct worker *worker = arg;
	struct workers *all = worker->all;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	while (begin_reading(worker)) {
		int ret = receive(worker);

		if (ret > 0)
			serve(worker);
		if (ret <= 0 || fuse_session_exited(all->session))
			end_session(all, MIN(ret, 0));
	}
	return NULL;
}

/* Once the session has ended, no thread adds to the list or leaves it. */
static void stop_workers(struct workers *all)
{
	struct worker *worker, *following;

	end_session(all, 0);
	DL_FOREACH(all->list, worker)
		pthread_cancel(worker->thread);
	DL_FOREACH_SAFE(all->list, worker, following) {
		pthread_join(worker->thread, NULL);
		free(worker->buffer.mem);
		free(worker);
	}
	while (all->spare_count)
		free(all->spares[--all->spare_count].mem);
}

static int start_workers(struct workers *all)
{
	LOCK_GUARD(&all->lock);

	return add_worker_locked(all);
}

static bool is_connected(struct fuse_session *session)
{
	struct pollfd device = { .fd = fuse_session_fd(session) };

	return poll(&device, 1, 0) <= 0;
}

/* libfuse's signal handlers mark the session as exited, and interrupt the wait. */
int workers_run(struct fuse_session *session)
{
	struct workers all = { .session = session };
	int ret;

	sem_init(&all.ended, 0, 0);
	nosleep_mutex_init(&all.lock);
	pthread_cond_init(&all.reader_wanted, NULL);
	ret = start_workers(&all);
	while (!ret && !fuse_session_exited(session) && sem_wait(&all.ended))
		;
	stop_workers(&all);
	pthread_cond_destroy(&all.reader_wanted);
	pthread_mutex_destroy(&all.lock);
	sem_destroy(&all.ended);
	fuse_session_reset(session);
	return ret ?: all.error ?: is_connected(session);
}
