/*
 * retry.h: storing the files that wait for the store, by a thread that runs while there are any.
 *
 * Such a file is unsaved and has no handle, so the queue holds its inode, and the directories
 * above that, as a writer would.
 */
#pragma once

#include "ns/inode/inode.h"

/* After this long, others may have gone on without a file, and its arrival could surprise them. */
#define RETRY_AGE_MAX (3600 * SEC)

int retries_init(struct ns *ns);
void retries_fini(struct ns *ns); /* waits for an attempt, unless the store cancels that */

/* Queue @inode, if its file is waiting. */
void retry_later_locked(struct ns *ns, struct inode *inode);

enum retry_manner {
	RETRY_PATIENTLY, /* as any call would */
	RETRY_ONCE,	 /* a request that fails is hardly repeated, but a slow one has its time */
	RETRY_BRIEFLY,	 /* the same, but a store that is silent is given up on within seconds */
};

/* Try, if it is waiting and no program is at work on it. Return: 0; or why it is waiting still. */
int retry_now(struct ns *ns, struct inode *inode, enum retry_manner manner);

/* The store is back, so the next round need not wait. */
void retries_hasten(struct ns *ns);

/* Make one last round, unless an attempt is under way. No more follow. */
void retries_finish(struct ns *ns);
