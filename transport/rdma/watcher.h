/* watcher.h: a fabric's event thread, which sleeps until one of two descriptors is readable. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/err.h"

struct fabric_watcher {
	int fds[2]; /* the descriptors to wait on, or -1; serve() may change them */

	/*
	 * Called once at the start, and then whenever a descriptor is readable.
	 * Return: true to be called again within a second, even if no descriptor is readable.
	 */
	bool (*serve)(struct fabric_watcher *watcher);

	pthread_t thread;
	int stop_fd;
};

int fabric_watcher_start(struct fabric_watcher *watcher, const char *name, struct err *err);
void fabric_watcher_stop(struct fabric_watcher *watcher);
