/*
 * kernel_retry.h: seeing the kernel's retry of an open or a query through, after ESTALE.
 *
 * The kernel retries only once, by a new lookup and a new open. Meanwhile another client may
 * replace the object again, and another process's lookup may detach its inode. So the open that
 * fails finds the newest version, and reserves that inode for the calling thread. The thread's
 * lookups of the name get that inode, and its open skips all checks. The open then counts as having
 * happened when the store showed that version, which was within the same system call. If there was
 * no version to reserve, a lookup that finds the file reserves one.
 *
 * A query is a stat, an access or the reading of xattrs. It gives ESTALE if another process's
 * commit has failed since the lookup, and that can happen in the retry too. So the retry's lookup
 * reserves an inode, and the query answers from that whatever has become of it.
 *
 * Threading: any thread.
 * Blocking:  the two functions here never sleep. The others are in ns.h.
 */
#pragma once

#include "ns/inode/ns_state.h"

enum open_attempt {
	OPEN_FIRST,
	OPEN_RETRY,
	/* The retry has come to the outdated inode again, as it does through /proc/PID/fd. */
	OPEN_REPEAT,
};

/* Return: which attempt this open of @inode by @thread is. That ends the thread's reservation. */
enum open_attempt kernel_retry_take_open(struct ns *ns, struct inode *inode, pid_t thread);

void kernel_retry_fini(struct ns *ns);
