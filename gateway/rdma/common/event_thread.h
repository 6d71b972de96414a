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

#define REAPER_KEEPERS 2

struct watch { /* the caller's memory */
	int fd;
	void (*ready)(struct watch *watch); /* called for as long as @fd is readable */
};

struct reaper {
	struct keeper *keepers[REAPER_KEEPERS];
	int epoll_fd;
	struct watch bell;
	pthread_t thread;
	atomic_bool stopping;
};

struct reaper_charge {
	struct keeper *keeper;
	const struct keeper_policy *policy;
};

/* Initialises the keepers. Entries of an earlier one may hold references to those of a later. */
int reaper_start(struct reaper *reaper, const char *name,
		 const struct reaper_charge charges[REAPER_KEEPERS], struct err *err);

/* Destroys the keepers too, on the calling thread. No request may be using them. */
void reaper_stop(struct reaper *reaper);

int reaper_watch(struct reaper *reaper, struct watch *watch, struct err *err);

/* Only from a callback or a sweep. Harmless if @watch is zeroed, or is not being watched. */
void reaper_unwatch(struct reaper *reaper, struct watch *watch);

/* While another thread waits on the descriptor. One call of ready() may still be on its way. */
void reaper_mute(struct reaper *reaper, struct watch *watch, bool muted);
