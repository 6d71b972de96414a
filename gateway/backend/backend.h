/*
 * backend.h: what every back end has. There are two kinds, each with an interface of its own:
 *
 *   storage.h  stores objects itself, as dir/ does in a directory (--root);
 *   proxy.h    forwards whole requests to another S3 store, as upstream/ does (--upstream).
 *
 * Threading: any thread, many at once.
 * Blocking:  both operations may sleep.
 */
#pragma once

#include "base/err.h"

struct backend {
	const struct backend_ops *ops;
};

struct backend_ops {
	/*
	 * Return: 0 if requests can be served, or a negative errno. Clients can read @err without
	 * authenticating, so it must not name any path.
	 */
	int (*check_health)(struct backend *backend, struct err *err);

	/* All of the back end's readers and writers must have been closed. */
	void (*close)(struct backend *backend);
};
