/*
 * event_thread.h: the thread that does a fabric's background work.
 *
 * It handles the events that no request is waiting for, such as a disconnect, and sweeps the
 * fabric's connection caches. It sleeps until there is work, with no periodic timer. In ps(1) it is
 * "rc-reaper" or "ucx-reaper".
 *
 * Callbacks and sweeps run one at a time on this thread, so a callback may use any cache entry
 * without taking a reference.
 *
 * Threading: any thread, unless a function says otherwise.
 * Blocking:  code on the event thread must not wait for a peer, nor for a thread that is waiting
 *            for a peer.
 */
#pragma once

#include <stdatomic.h>

#include "base/err.h"
#include "rdma/common/conn_cache.h"

#define EVENT_THREAD_CACHES 3 /* at most */

/* A descriptor for the event thread to watch. The caller allocates this. */
struct fd_watch {
	int fd;
	void (*ready)(struct fd_watch *watch); /* called for as long as @fd is readable */
};

struct event_thread {
	struct conn_cache *caches[EVENT_THREAD_CACHES];
	size_t cache_count;
	int epoll_fd;
	struct fd_watch wakeup;
	pthread_t id;
	atomic_bool stopping;
};

/* A cache for the event thread to sweep, and the policy to initialise it with. */
struct swept_cache {
	struct conn_cache *cache;
	const struct conn_cache_policy *policy;
};

/*
 * Initialise @caches, and start the thread. The caches are swept and destroyed in the given order,
 * so a cache's entries may hold references to entries of a later cache.
 */
int event_thread_start(struct event_thread *thread, const char *name,
		       const struct swept_cache *caches, size_t count, struct err *err);

/* Stop the thread, and destroy its caches on the calling thread. No request may be using them. */
void event_thread_stop(struct event_thread *thread);

int event_thread_watch(struct event_thread *thread, struct fd_watch *watch, struct err *err);

/*
 * Stop watching. Call this only from a callback or a sweep. It does nothing if @watch is all zero
 * or is not being watched.
 */
void event_thread_unwatch(struct event_thread *thread, struct fd_watch *watch);

/*
 * Suspend or resume a watch, so that another thread can wait on the descriptor for a while. One
 * more call of ready() may arrive after the watch has been muted.
 */
void event_thread_mute(struct event_thread *thread, struct fd_watch *watch, bool muted);
