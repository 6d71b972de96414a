/*
 * reaper.h: the thread that does a fabric's work off the data path. It hears the news that no
 * request is waiting for, and sweeps the fabric's keepers. It has no tick.
 *
 * Callbacks and sweeps take turns, so a callback may use any kept entry without a reference.
 *
 * Threading: any thread.
 * Blocking:  nothing that runs on the reaper may wait for a peer, or for a thread that does.
 */
#pragma once

#include <stdatomic.h>

#include "base/err.h"
#include "rdma/common/conn_cache.h"

#define EVENT_THREAD_CACHES 2

struct fd_watch { /* the caller's memory */
	int fd;
	void (*ready)(struct fd_watch *watch); /* called for as long as @fd is readable */
};

struct event_thread {
	struct conn_cache *caches[EVENT_THREAD_CACHES];
	int epoll_fd;
	struct fd_watch wakeup;
	pthread_t id;
	atomic_bool stopping;
};

struct swept_cache {
	struct conn_cache *cache;
	const struct conn_cache_policy *policy;
};

/* Initialises the keepers. Entries of an earlier one may hold references to those of a later. */
int event_thread_start(struct event_thread *thread, const char *name,
		       const struct swept_cache caches[EVENT_THREAD_CACHES], struct err *err);

/* Destroys the keepers too, on the calling thread. No request may be using them. */
void event_thread_stop(struct event_thread *thread);

int event_thread_watch(struct event_thread *thread, struct fd_watch *watch, struct err *err);

/* Only from a callback or a sweep. Harmless if @watch is zeroed, or is not being watched. */
void event_thread_unwatch(struct event_thread *thread, struct fd_watch *watch);

/* While another thread waits on the descriptor. One call of ready() may still be on its way. */
void event_thread_mute(struct event_thread *thread, struct fd_watch *watch, bool muted);
