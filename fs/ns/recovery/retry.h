/*
 * retry.h: retrying the commits that failed while the store was down.
 *
 * Such a file is "waiting": its contents are kept on the local disk (cache/kept.h), and it stays
 * visible on this mount. A background thread retries the waiting files in rounds, with a growing
 * pause. A waiting file may have no open handle, so the queue holds a reference to its inode, and
 * counts as one of the inode's writers. That keeps the file and the directories above it in the
 * tree.
 */
#pragma once

#include "ns/inode/ns_state.h"

/*
 * A file that has been waiting for longer than this is not stored unless the user asks. Others may
 * have carried on without it, and its late arrival could surprise them.
 */
#define RETRY_AGE_MAX (3600 * SEC)

int retry_queue_init(struct ns *ns);

/* Stop the thread. This waits for an attempt in progress, unless the store cancels its requests. */
void retry_queue_fini(struct ns *ns);

/* Add @inode to the retry queue, if its file is waiting for a failed commit to be retried. */
void retry_later_locked(struct ns *ns, struct inode *inode) REQUIRES(ns_lock);

/* How hard an attempt tries before it gives up. */
enum retry_mode {
	RETRY_PATIENTLY, /* with the usual retries and time-outs */
	RETRY_ONCE,    /* a failed request is repeated only a few times; a slow one is waited for */
	RETRY_BRIEFLY, /* like RETRY_ONCE, but a silent store is given up on within seconds */
};

/*
 * Try to store the file now, if it is waiting and no program is changing it. Return: the error, if
 * the attempt failed and the file is still waiting; otherwise 0.
 */
int retry_now(struct ns *ns, struct inode *inode, enum retry_mode mode);

/* The store is answering again, so start the next round without a pause. */
void retry_queue_wake(struct ns *ns);

/*
 * At unmount: retry the queued files one last time, unless a round of retries is in progress. No
 * further rounds start.
 */
void retry_queue_finish(struct ns *ns);
