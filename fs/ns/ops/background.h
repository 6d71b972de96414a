/*
 * background.h: the namespace's side of commit=background (cache/journal.h). It forgets the changes
 * that the journal could not make, and tells it which provisional ETags are still in use. It
 * also forgets a name whose object a displaced appender has changed; see cache_observe_appends().
 *
 * Threading: any thread, without the namespace's lock.
 */
#pragma once

#include "cache/journal.h"
#include "ns/inode/ns_state.h"

void background_start(struct ns *ns);
void background_stop(struct ns *ns); /* this waits for a callback that is running */

/* A rename in progress. It is the caller's memory, and borrows its strings. */
struct background_rename {
	struct inode *inode; /* the one that is being renamed */
	const char *from, *to;
	struct journal_watch watch;
	struct background_rename *prev, *next;
};

/* Call these around the requests of a rename, and the move of its inode. */
void background_rename_begin(struct ns *ns, struct background_rename *rename);
void background_rename_end(struct ns *ns, struct background_rename *rename);
