#include "watcher.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/thread.h"
#include "base/util.h"

#define WATCHER_RETRY_MS 1000

static void *watch(void *arg)
{
	struct fabric_watcher *watcher = arg;
	struct pollfd fds[] = { { .fd = watcher->stop_fd, .events = POLLIN },
				{ .events = POLLIN },
				{ .events = POLLIN } };

	while (!fds[0].revents) {
		bool again = watcher->serve(watcher);

		fds[1].fd = watcher->fds[0];
		fds[2].fd = watcher->fds[1];
		poll(fds, ARRAY_SIZE(fds), again ? WATCHER_RETRY_MS : -1);
	}
	return NULL;
}

int fabric_watcher_start(struct fabric_watcher *watcher, const char *name, struct err *err)
{
	int ret;

	watcher->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (watcher->stop_fd < 0)
		return err_sys(err, "eventfd");
	ret = thread_start(&watcher->thread, name, watch, watcher);
	if (ret) {
		close(watcher->stop_fd);
		return err_set(err, ret, "cannot start a thread: %s", strerror(-ret));
	}
	return 0;
}

void fabric_watcher_stop(struct fabric_watcher *watcher)
{
	eventfd_write(watcher->stop_fd, 1);
	pthread_join(watcher->thread, NULL);
	close(watcher->stop_fd);
}
