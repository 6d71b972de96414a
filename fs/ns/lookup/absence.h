/*
 * absence.h: when a lookup may say that a name is missing without asking the store.
 *
 * The ranks of a job wait at a barrier, which the mount cannot see, and then open each other's
 * files. So no earlier answer shows that a name is still missing, however recent it is. The
 * exceptions are:
 *
 * - A mount whose user has chosen speed, by ttl= or commit=background.
 * - A thread that is in a run of new files (inode/thread_runs.h), as long as it treats the name
 * like those that it went on to make. So one that only creates files is never spared for a stat,
 * and one that tests for each file first is spared for one stat of a name, but not for an open.
 * - A name that has not been reported missing before, in a directory where many have just been
 *   made, if the thread is creating it or is looking ahead as rsync does. A creation makes a check
 *   of its own (create_check.h).
 * - A thread that is in the middle of reading the directory, as git is when it looks for
 *   .gitignore. It sees the directory as it was listed.
 *
 * Threading: any thread, without the namespace's lock.
 * Blocking:  these may read /proc.
 */
#pragma once

#include "ns/inode/path_pin.h"
#include "process/intent.h"

/* The thread that a lookup is for. To initialise it, set @thread and zero the rest. */
struct lookup_caller {
	pid_t thread;
	bool intent_is_known;
	enum caller_intent intent;
};

/* Whether @name was reported missing within the ttl, and @caller may be told so again. */
bool absence_is_remembered(struct ns *ns, struct inode *dir, const char *name,
			   struct lookup_caller *caller);

/* Whether @caller may be told that @name is missing, as @listed says, which is within the ttl. */
bool absence_is_listed(const struct path_pin *dir, const char *name,
		       const struct listed_name *listed, struct lookup_caller *caller);

/* @thread is about to be told that @name is missing. */
void absence_note_reported(struct ns *ns, struct inode *dir, const char *name, pid_t thread);
