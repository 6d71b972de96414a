/*
 * intent.h: why a thread is having a name looked up. FUSE does not say, but /proc shows which
 * system call the thread is in.
 *
 * Threading: any thread.
 * Blocking:  this reads /proc, and may sleep for a millisecond, so hold no lock.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum caller_intent {
	INTENT_UNKNOWN, /* the thread is in another PID namespace, or we may not trace it */
	INTENT_LOOK,	/* any call but those below, such as stat(2) */
	INTENT_OPEN,	/* an open(2) without O_CREAT */
	INTENT_CREATE,	/* mkdir(2), mknod(2), symlink(2), or an open(2) with O_CREAT */
	INTENT_RENAME,	/* rename(2) or link(2); the name may be the old one or the new */
};

/* @thread must be waiting for the reply to a request. */
enum caller_intent caller_intent(pid_t thread);

/* Whether /proc shows @thread in a stat(2) of a path, and not of a descriptor. */
bool caller_stats_by_path(pid_t thread);
