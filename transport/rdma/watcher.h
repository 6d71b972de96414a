/* watcher.h: a fabric's event thread, which sleeps until one of two descriptors is readable. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/err.h"

struct fabric_watcher {
	int fds[2]; /* -1 for none; serve() may change them */

	/* It also runs once at the start. Return: whether to run again soon in any case. */
	bool (*serve)(struct fabric_watcher *watcher);

	pthread_t thread;
	int stop_fd;
};

int fabric_watcher_start(struct fabric_watcher *watcher, const char *name, struct err *err);
void fabric_watcher_stop(struct fabric_watcher *watcher);
