#include "rdma/common/event_thread.h"

#include <limits.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"

static int control(struct reaper *reaper, int op, struct watch *watch, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };

	return epoll_ctl(reaper->epoll_fd, op, watch->fd, &event);
}

int reaper_watch(struct reaper *reaper, struct watch *watch, struct err *err)
{
	if (control(reaper, EPOLL_CTL_ADD, watch, EPOLLIN))
		return err_sys(err, "cannot watch a descriptor");
	return 0;
}

void reaper_unwatch(struct reaper *reaper, struct watch *watch)
{
	if (watch->ready)
		control(reaper, EPOLL_CTL_DEL, watch, 0);
}

void reaper_mute(struct reaper *reaper, struct watch *watch, bool muted)
{
	control(reaper, EPOLL_CTL_MOD, watch, muted ? 0 : EPOLLIN);
}

static void on_bell(struct watch *bell)
{
	eventfd_t rings;

	eventfd_read(bell->fd, &rings);
}

/* Return: the milliseconds until the next sweep, or -1 if there is to be none. */
static int sweep(struct reaper *reaper)
{
	int64_t next = FOREVER;

	for (size_t i = 0; i < REAPER_KEEPERS; i++) {
		int64_t due = keeper_sweep(reaper->keepers[i], clock_now());

		next = MIN(next, due);
	}
	if (next == FOREVER)
		return -1;
	next = (next - clock_now()) / MSEC + 1;
	return MAX(0, MIN(next, INT_MAX));
}

static void *run(void *arg)
{
	struct reaper *reaper = arg;
	struct epoll_event events[16];

	while (!reaper->stopping) {
		int count = epoll_wait(reaper->epoll_fd, events, ARRAY_SIZE(events), sweep(reaper));

		for (int i = 0; i < count; i++) {
			struct watch *watch = events[i].data.ptr;

			watch->ready(watch);
		}
	}
	return NULL;
}

static void release(struct reaper *reaper)
{
	for (size_t i = 0; i < REAPER_KEEPERS; i++)
		keeper_fini(reaper->keepers[i]);
	if (reaper->bell.fd >= 0)
		close(reaper->bell.fd);
	if (reaper->epoll_fd >= 0)
		close(reaper->epoll_fd);
}

int reaper_start(struct reaper *reaper, const char *name,
		 const struct reaper_charge charges[REAPER_KEEPERS], struct err *err)
{
	int ret;

	*reaper = (struct reaper){
		.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		.bell = { eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), on_bell },
	};
	for (size_t i = 0; i < REAPER_KEEPERS; i++) {
		reaper->keepers[i] = charges[i].keeper;
		keeper_init(charges[i].keeper, charges[i].policy, reaper->bell.fd);
	}
	if (reaper->epoll_fd < 0 || reaper->bell.fd < 0)
		ret = -errno;
	else
		ret = reaper_watch(reaper, &reaper->bell, err);
	if (!ret)
		ret = thread_start(&reaper->thread, name, run, reaper);
	if (!ret)
		return 0;
	release(reaper);
	return err_set(err, ret, "cannot start a thread: %s", strerror(-ret));
}

void reaper_stop(struct reaper *reaper)
{
	reaper->stopping = true;
	eventfd_write(reaper->bell.fd, 1);
	pthread_join(reaper->thread, NULL);
	release(reaper);
}
