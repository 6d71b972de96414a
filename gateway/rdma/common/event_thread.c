#include "rdma/common/event_thread.h"

#include <limits.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"

static int control(struct event_thread *thread, int op, struct fd_watch *watch, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };

	return epoll_ctl(thread->epoll_fd, op, watch->fd, &event);
}

int event_thread_watch(struct event_thread *thread, struct fd_watch *watch, struct err *err)
{
	if (control(thread, EPOLL_CTL_ADD, watch, EPOLLIN))
		return err_sys(err, "cannot watch a descriptor");
	return 0;
}

void event_thread_unwatch(struct event_thread *thread, struct fd_watch *watch)
{
	if (watch->ready)
		control(thread, EPOLL_CTL_DEL, watch, 0);
}

void event_thread_mute(struct event_thread *thread, struct fd_watch *watch, bool muted)
{
	control(thread, EPOLL_CTL_MOD, watch, muted ? 0 : EPOLLIN);
}

static void on_wakeup(struct fd_watch *wakeup)
{
	eventfd_t count;

	eventfd_read(wakeup->fd, &count);
}

/* Return: the milliseconds until the next sweep is needed, or -1 if none is. */
static int sweep(struct event_thread *thread)
{
	int64_t next = FOREVER;

	for (size_t i = 0; i < thread->cache_count; i++) {
		int64_t due = conn_cache_sweep(thread->caches[i], clock_now());

		next = MIN(next, due);
	}
	if (next == FOREVER)
		return -1;
	next = (next - clock_now()) / MSEC + 1;
	return MAX(0, MIN(next, INT_MAX));
}

static void *run(void *arg)
{
	struct event_thread *thread = arg;
	struct epoll_event events[16];

	while (!thread->stopping) {
		int count = epoll_wait(thread->epoll_fd, events, ARRAY_SIZE(events), sweep(thread));

		for (int i = 0; i < count; i++) {
			struct fd_watch *watch = events[i].data.ptr;

			watch->ready(watch);
		}
	}
	return NULL;
}

static void release(struct event_thread *thread)
{
	for (size_t i = 0; i < thread->cache_count; i++)
		conn_cache_fini(thread->caches[i]);
	if (thread->wakeup.fd >= 0)
		close(thread->wakeup.fd);
	if (thread->epoll_fd >= 0)
		close(thread->epoll_fd);
}

int event_thread_start(struct event_thread *thread, const char *name,
		       const struct swept_cache *caches, size_t count, struct err *err)
{
	int ret;

	*thread = (struct event_thread){
		.cache_count = count,
		.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		.wakeup = { eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), on_wakeup },
	};
	for (size_t i = 0; i < thread->cache_count; i++) {
		thread->caches[i] = caches[i].cache;
		conn_cache_init(caches[i].cache, caches[i].policy, thread->wakeup.fd);
	}
	if (thread->epoll_fd < 0 || thread->wakeup.fd < 0)
		ret = -errno;
	else
		ret = event_thread_watch(thread, &thread->wakeup, err);
	if (!ret)
		ret = thread_start(&thread->id, name, run, thread);
	if (!ret)
		return 0;
	release(thread);
	return err_set(err, ret, "cannot start a thread: %s", strerror(-ret));
}

void event_thread_stop(struct event_thread *thread)
{
	thread->stopping = true;
	eventfd_write(thread->wakeup.fd, 1);
	pthread_join(thread->id, NULL);
	release(thread);
}
