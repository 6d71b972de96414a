/*
 * engine.c: the I/O threads. They start calls when due, drive them, and end those that take too
 * long.
 */
#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "admission.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/host_limits.h"
#include "base/thread.h"
#include "sizing.h"
#include "transfer.h"

#define ADMISSION_POLL (100 * MSEC)
#define KEPT_CONNECTIONS 64

LOCK_CLASS(http_inbox_lock);

struct io_thread {
	struct http_engine *engine;
	atomic_bool started; /* @thread and @multi are valid */
	pthread_t thread;
	CURLM *multi;
	struct http_call *calls; /* queued or under way; only this thread touches them */
	atomic_uint load;

	struct http_inbox_lock lock;
	struct http_call *inbox GUARDED_BY(http_inbox_lock);
};

LOCK_CLASS(http_start_lock);

struct http_engine {
	const char *ca_bundle;
	struct http_admission admission;
	atomic_bool cancelled, closing;
	/*
	 * The number of ordinary threads, which never touch a disk. threads[@ordinary] is an extra
	 * thread that sends request bodies from files.
	 */
	unsigned ordinary;
	atomic_uint in_use; /* how many of the ordinary threads are given calls */

	struct http_start_lock starting; /* held while a thread is started or moved */
	struct numa_locality home GUARDED_BY(http_start_lock);

	struct io_thread threads[];
};

static void finish(struct io_thread *io, struct http_call *call, CURLcode code)
{
	if (call->transfer.easy)
		curl_multi_remove_handle(io->multi, call->transfer.easy);
	DL_DELETE(io->calls, call);
	http_transfer_end(call, code);
	admission_leave(&io->engine->admission, call, clock_now());
	io->load--;
	call->done(call);
}

/*
 * Start the transfer if the concurrency limit admits the call. Return: 0 if the call has started or
 * must go on waiting, or a negative errno if it has failed.
 */
static int start(struct io_thread *io, struct http_call *call, int64_t now)
{
	int ret = call->reply.error ?: call->veto ? call->veto(call) : 0;

	if (!ret && !admission_enter(&io->engine->admission, call, io->multi, now))
		return now < clock_add(call->not_before, call->stall_timeout)
			       ? 0
			       : http_transfer_fail(call, -ETIMEDOUT, false,
						    "timed out behind other requests");
	ret = ret ?: http_transfer_begin(call, io->engine->ca_bundle);
	if (!ret && curl_multi_add_handle(io->multi, call->transfer.easy) != CURLM_OK)
		ret = http_transfer_fail(call, -ENOMEM, true, "out of memory");
	return ret;
}

/*
 * When the call next needs attention if nothing happens on the network: to be started, or to time
 * out.
 */
static int64_t due_at(const struct http_call *call)
{
	if (!call->transfer.easy)
		return call->not_before;
	return MIN(call->deadline, clock_add(call->transfer.last_moved, call->stall_timeout));
}

/*
 * Take new calls from the inbox, start those that are due, and fail those that have timed out.
 * Return: the time at which to call this again.
 */
static int64_t service_calls(struct io_thread *io)
{
	int64_t now = clock_now(), wake = FOREVER;
	struct http_call *call, *following;

	LOCK(&io->lock);
	DL_CONCAT(io->calls, io->inbox);
	io->inbox = NULL;
	UNLOCK(&io->lock);

	DL_FOREACH_SAFE(io->calls, call, following) {
		int ret = 0;

		if (io->engine->cancelled)
			ret = http_transfer_fail(call, -ECANCELED, true, "shutting down");
		else if (due_at(call) <= now && call->transfer.easy)
			ret = http_transfer_fail(call, -ETIMEDOUT, false, "timed out");
		else if (due_at(call) <= now)
			ret = start(io, call, now);
		if (ret)
			finish(io, call, CURLE_OK);
		else
			wake = MIN(wake, due_at(call) > now ? due_at(call) : now + ADMISSION_POLL);
	}
	return wake;
}

static void reap_calls(struct io_thread *io)
{
	CURLMsg *msg;
	int left;

	while ((msg = curl_multi_info_read(io->multi, &left))) {
		char *call;

		if (msg->msg != CURLMSG_DONE)
			continue;
		curl_easy_getinfo(msg->easy_handle, CURLINFO_PRIVATE, &call);
		finish(io, (struct http_call *)call, msg->data.result);
	}
}

static void *io_loop(void *arg)
{
	struct io_thread *io = arg;

	while (!io->engine->closing) {
		int64_t wake = service_calls(io), wait_ms;
		int running;

		curl_multi_perform(io->multi, &running);
		reap_calls(io);
		wait_ms = MAX(wake - clock_now(), 0) / MSEC + 1;
		curl_multi_poll(io->multi, NULL, 0, MIN(wait_ms, INT_MAX), NULL);
	}
	return NULL;
}

static int io_start_locked(struct io_thread *io) REQUIRES(http_start_lock)
{
	int ret;

	io->multi = curl_multi_init();
	if (!io->multi)
		return -ENOMEM;
	curl_multi_setopt(io->multi, CURLMOPT_MAXCONNECTS, (long)KEPT_CONNECTIONS);
	ret = thread_start(&io->thread, "http", io_loop, io);
	if (ret) {
		curl_multi_cleanup(io->multi);
		return ret;
	}
	numa_place_thread(&io->engine->home, io->thread);
	io->started = true;
	return 0;
}

static int io_ensure_started(struct io_thread *io)
{
	if (io->started)
		return 0;

	LOCK_GUARD(&io->engine->starting);
	return io->started ? 0 : io_start_locked(io);
}

int http_engine_create(const char *ca_bundle, uint64_t mem, struct http_engine **out)
{
	unsigned cores = host_cores(), ordinary = http_threads_for(cores);
	struct http_engine *engine =
		calloc(1, sizeof(*engine) + (ordinary + 1) * sizeof(*engine->threads));
	int ret = 0;

	if (!engine || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
		free(engine);
		return -ENOMEM;
	}
	engine->ca_bundle = ca_bundle;
	engine->in_use = engine->ordinary = ordinary;
	admission_init(&engine->admission, http_concurrency_for(cores, mem, sysconf(_SC_OPEN_MAX)));
	nosleep_mutex_init(&engine->starting.mutex);
	for (unsigned i = 0; i <= ordinary; i++) {
		engine->threads[i].engine = engine;
		nosleep_mutex_init(&engine->threads[i].lock.mutex);
	}
	for (unsigned i = 0; i < HTTP_THREADS_MIN && !ret; i++)
		ret = io_ensure_started(&engine->threads[i]);
	if (ret)
		http_engine_destroy(engine);
	else
		*out = engine;
	return ret;
}

void http_engine_move(struct http_engine *engine, const struct numa_locality *home)
{
	unsigned suitable = http_threads_for(CPU_COUNT(&home->cpus));
	LOCK_GUARD(&engine->starting);

	engine->home = *home;
	engine->in_use = MIN(suitable, engine->ordinary);
	for (unsigned i = 0; i <= engine->ordinary; i++)
		if (engine->threads[i].started)
			numa_place_thread(home, engine->threads[i].thread);
}

static void wake_all(struct http_engine *engine)
{
	for (unsigned i = 0; i <= engine->ordinary; i++)
		if (engine->threads[i].started)
			curl_multi_wakeup(engine->threads[i].multi);
}

void http_engine_destroy(struct http_engine *engine)
{
	engine->closing = true;
	wake_all(engine);
	/*
	 * Join every thread before freeing any multi handle: a thread may still be waking another.
	 */
	for (unsigned i = 0; i <= engine->ordinary; i++)
		if (engine->threads[i].started)
			pthread_join(engine->threads[i].thread, NULL);
	for (unsigned i = 0; i <= engine->ordinary; i++) {
		if (engine->threads[i].started)
			curl_multi_cleanup(engine->threads[i].multi);
		pthread_mutex_destroy(&engine->threads[i].lock.mutex);
	}
	pthread_mutex_destroy(&engine->starting.mutex);
	admission_fini(&engine->admission);
	free(engine);
	curl_global_cleanup();
}

void http_engine_cancel(struct http_engine *engine)
{
	engine->cancelled = true;
	wake_all(engine);
}

void http_engine_status(struct http_engine *engine, struct http_status *out)
{
	admission_status(&engine->admission, clock_now(), out);
}

/*
 * Choose the least loaded of the threads that serve @call's server. Each server has only a subset
 * of the threads, or every thread would keep connections to every server.
 */
static struct io_thread *least_loaded(struct http_engine *engine, const struct http_call *call)
{
	unsigned count = engine->in_use, stride = MAX(MIN(call->servers, count), 1);
	unsigned first = call->server % stride;
	struct io_thread *io = &engine->threads[first];

	/* A tie goes to the first thread, whose connections are the likeliest to be open. */
	for (unsigned i = first + stride; i < count; i += stride)
		if (engine->threads[i].load < io->load)
			io = &engine->threads[i];
	return io;
}

/*
 * If the chosen thread cannot be started, the first one takes the call. It must not touch a disk,
 * so a call whose body is in a file is marked as failed, and that thread reports it through done().
 */
static struct io_thread *choose_thread(struct http_engine *engine, struct http_call *call)
{
	struct io_thread *io = http_sends_file(call) ? &engine->threads[engine->ordinary]
						     : least_loaded(engine, call);

	if (!io_ensure_started(io))
		return io;
	if (http_sends_file(call))
		http_transfer_fail(call, -ENOMEM, false, "cannot start a thread to send files");
	return &engine->threads[0];
}

void http_submit(struct http_engine *engine, struct http_call *call)
{
	struct io_thread *io = choose_thread(engine, call);
	bool woken;

	io->load++;
	LOCK(&io->lock);
	woken = io->inbox; /* whoever added those calls wakes the thread */
	DL_APPEND(io->inbox, call);
	UNLOCK(&io->lock);
	if (!woken)
		curl_multi_wakeup(io->multi);
}
