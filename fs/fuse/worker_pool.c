/*
 * This replaces libfuse's multi-threaded loop, to save memory.
 *
 * A request occupies its thread while it waits for the store, so many threads are needed. Any
 * request may be a write of 1 MiB, so libfuse's loop gives each thread a buffer of that size. The
 * kernel hands requests to the threads in turn, so even a single writer soon makes all those
 * buffers resident.
 *
 * Here, only a few threads read from the kernel at a time, and they share the buffers. A small
 * request is copied out of its buffer. A thread therefore holds a buffer only while it is reading,
 * or while it is handling a large request.
 */
#include "worker_pool.h"

#include <errno.h>
#include <linux/fuse.h>
#include <poll.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include "base/hash.h"
#include "base/thread.h"
#include "base/util.h"
#include "host/sizing.h"

/* For each reader, up to this many idle threads are kept, and as many spare buffers. */
#define SPARES_PER_READER 16

#define SMALL_REQUEST_MAX (8 * KIB)

struct fuse_worker {
	struct worker_pool *pool;
	pthread_t thread;
	struct fuse_worker *prev, *next;
	struct fuse_buf buffer; /* libfuse allocates the memory if .mem is NULL */
	uint64_t small_request[SMALL_REQUEST_MAX / sizeof(uint64_t)];
};

LOCK_CLASS(worker_pool_lock);

struct worker_pool {
	struct fuse_session *session;
	struct call_stats *stats;
	unsigned readers_max, spares_max;
	sem_t ended;
	pthread_cond_t reader_wanted;

	/* The lock guards the fields below. */
	struct worker_pool_lock lock;
	struct fuse_worker *list GUARDED_BY(worker_pool_lock);
	unsigned count GUARDED_BY(worker_pool_lock);
	unsigned long_waits GUARDED_BY(worker_pool_lock);
	unsigned readers GUARDED_BY(worker_pool_lock); /* threads that are reading */
	unsigned idle GUARDED_BY(worker_pool_lock);    /* threads that are waiting to read */

	/* A thread has been woken or created to be the next reader, but is not reading yet. */
	bool reader_pending GUARDED_BY(worker_pool_lock);
	bool stopping GUARDED_BY(worker_pool_lock);
	int error GUARDED_BY(worker_pool_lock);
	struct fuse_buf *spares GUARDED_BY(worker_pool_lock); /* has room for @spares_max + 1 */
	unsigned spare_count GUARDED_BY(worker_pool_lock);
	unsigned buffers_in_use GUARDED_BY(worker_pool_lock); /* held by threads */
};

static _Thread_local struct worker_pool *own_pool; /* NULL on any other thread than a worker */

static void *run_worker(void *arg);

static int add_worker_locked(struct worker_pool *pool) REQUIRES(worker_pool_lock)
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

/*
 * Wake an idle thread to read, or start a new one. If neither is possible, the next thread to
 * finish its request will read.
 */
static void wake_reader_locked(struct worker_pool *pool) REQUIRES(worker_pool_lock)
{
	if (pool->idle)
		pthread_cond_signal(&pool->reader_wanted);
	pool->reader_pending = pool->idle || (pool->count - pool->long_waits < FUSE_THREADS_MAX &&
					      add_worker_locked(pool) == 0);
}

/*
 * Return the worker's buffer to the spares. Only about as many spares are kept as there are buffers
 * in use, so that the memory is freed after a burst of writes.
 */
static void put_buffer_locked(struct fuse_worker *worker) REQUIRES(worker_pool_lock)
{
	struct worker_pool *pool = worker->pool;

	if (!worker->buffer.mem)
		return;
	pool->buffers_in_use--;
	pool->spares[pool->spare_count++] = worker->buffer;
	worker->buffer = (struct fuse_buf){ 0 };
	while (pool->spare_count > CLAMP(pool->buffers_in_use, pool->readers_max, pool->spares_max))
		free(pool->spares[--pool->spare_count].mem);
}

static void remove_worker_locked(struct fuse_worker *worker) REQUIRES(worker_pool_lock)
{
	DL_DELETE(worker->pool->list, worker);
	worker->pool->count--;
	pthread_detach(worker->thread);
	free(worker);
}

/* Wait until this thread may read. Return: false if it should exit; @worker may then be freed. */
static bool begin_reading(struct fuse_worker *worker)
{
	struct worker_pool *pool = worker->pool;
	LOCK_GUARD(&pool->lock);

	put_buffer_locked(worker);
	for (; !pool->stopping && pool->readers == pool->readers_max; pool->idle--) {
		if (pool->idle == pool->spares_max) {
			remove_worker_locked(worker);
			return false;
		}
		pool->idle++;
		pthread_cond_wait(&pool->reader_wanted, &pool->lock.mutex);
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

/*
 * Read one request. This is the only place where the thread can be cancelled.
 * Return: the size of the request, 0 at the end of the session, or a negative errno.
 */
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

void worker_pool_begin_long_wait(void)
{
	if (own_pool) {
		LOCK_GUARD(&own_pool->lock);

		own_pool->long_waits++;
		if (!own_pool->readers && !own_pool->reader_pending && !own_pool->stopping)
			wake_reader_locked(own_pool);
	}
}

void worker_pool_end_long_wait(void)
{
	if (own_pool) {
		LOCK_GUARD(&own_pool->lock);

		own_pool->long_waits--;
	}
}

bool worker_pool_is_stopping(void)
{
	if (!own_pool)
		return true;

	LOCK_GUARD(&own_pool->lock);
	return own_pool->stopping;
}

struct fs_call worker_pool_call_for(const struct fuse_buf *request, struct call_stats *stats)
{
	const struct fuse_in_header *header = request->mem;

	return (struct fs_call){
		.stats = stats,
		.kind = header->opcode == FUSE_RENAME2 ? FUSE_RENAME : header->opcode,
		.origin = { .uid = header->uid, .thread = (pid_t)header->pid },
	};
}

/*
 * libfuse keeps an interrupt that matches no request until the next request comes, and does not
 * free it if the session ends first. LeakSanitizer must still report any other request that leaks.
 */
static void process(struct fuse_session *session, const struct fuse_buf *request, unsigned opcode)
{
#ifdef __SANITIZE_ADDRESS__
	if (opcode == FUSE_INTERRUPT) {
		__lsan_disable();
		fuse_session_process_buf(session, request);
		__lsan_enable();
		return;
	}
#endif
	fuse_session_process_buf(session, request);
}

/*
 * This must not be inlined into run_worker(), whose thread can be cancelled. AddressSanitizer
 * reports false errors on the local variables of a stack frame that a cancellation has unwound.
 */
static __attribute__((noinline)) void serve(struct fuse_worker *worker)
{
	struct fuse_buf request = worker->buffer;
	bool small = request.size <= sizeof(worker->small_request);
	struct fs_call call = worker_pool_call_for(&request, worker->pool->stats);

	call_begin(&call);
	if (small)
		request.mem = memcpy(worker->small_request, request.mem, request.size);
	end_reading(worker, !small);
	process(worker->pool->session, &request, call.kind);
	call_return();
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

	own_pool = pool;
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

/*
 * Cancel and join all threads. Once stopping is set, no thread changes the list, and after the
 * joins no thread uses the spares. So the lock is not needed.
 */
static int stop_workers(struct worker_pool *pool)
{
	struct fuse_worker *worker, *next;

	end_session(pool, 0);
	ASSUME_LOCKED(&pool->lock);
	DL_FOREACH(pool->list, worker)
		pthread_cancel(worker->thread);
	DL_FOREACH_SAFE(pool->list, worker, next) {
		pthread_join(worker->thread, NULL);
		free(worker->buffer.mem);
		free(worker);
	}
	while (pool->spare_count)
		free(pool->spares[--pool->spare_count].mem);
	free(pool->spares);
	return pool->error;
}

static int start_workers(struct worker_pool *pool)
{
	LOCK_GUARD(&pool->lock);

	pool->spares = calloc(pool->spares_max + 1, sizeof(*pool->spares));
	return pool->spares ? add_worker_locked(pool) : -ENOMEM;
}

static bool is_connected(struct fuse_session *session)
{
	struct pollfd device = { .fd = fuse_session_fd(session) };

	return poll(&device, 1, 0) <= 0;
}

/* A signal ends the loop: libfuse's handler marks the session as exited, and sem_wait() returns. */
int worker_pool_run(struct fuse_session *session, unsigned readers, struct call_stats *stats)
{
	struct worker_pool pool = { .session = session,
				    .stats = stats,
				    .readers_max = readers,
				    .spares_max = SPARES_PER_READER * readers };
	int ret, error;

	sem_init(&pool.ended, 0, 0);
	nosleep_mutex_init(&pool.lock.mutex);
	pthread_cond_init(&pool.reader_wanted, NULL);
	ret = start_workers(&pool);
	while (!ret && !fuse_session_exited(session) && sem_wait(&pool.ended))
		;
	error = stop_workers(&pool);
	pthread_cond_destroy(&pool.reader_wanted);
	pthread_mutex_destroy(&pool.lock.mutex);
	sem_destroy(&pool.ended);
	fuse_session_reset(session);
	return ret ?: error ?: is_connected(session);
}
