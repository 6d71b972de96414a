/*
 * thread_runs.h: telling whether a thread is in a run of new files, as tar, "cp -r" and rsync are.
 *
 * Such a program would spend half of its time asking the store about names that nobody has. So it
 * is spared some of the checks that make one node's files and lock files count on another. The
 * thread of a job must not be spared them, even if it has just written a few dozen shards.
 *
 * A run ends after a pause of a second, or when a file that it made with O_EXCL is unlinked, as a
 * lock file is. Runs are kept in a table of fixed size, where a collision only ends one early. The
 * threads that the kernel does not identify all have the id 0, and share a run.
 *
 * Threading: any thread, with the namespace's lock.
 * Blocking:  nothing here blocks.
 */
#pragma once

#include "ns_state.h"

int thread_runs_init(struct ns *ns); /* 0 or -ENOMEM */
void thread_runs_fini(struct ns *ns);

/* A lookup for @thread has found @name missing. */
void thread_run_note_miss_locked(struct ns *ns, struct inode *dir, const char *name, pid_t thread)
	REQUIRES(ns_lock);

/* @thread has made @inode. @exclusive says that it is a file that was opened with O_EXCL. */
void thread_run_note_made_locked(struct ns *ns, struct inode *inode, pid_t thread, bool exclusive)
	REQUIRES(ns_lock);

/* @inode has just been given a new name, or has just lost its name. */
void thread_run_note_renamed_locked(struct ns *ns, struct inode *inode) REQUIRES(ns_lock);
void thread_run_note_unlinked_locked(struct ns *ns, struct inode *inode) REQUIRES(ns_lock);

/*
 * Whether @thread has just made at least three files with O_EXCL, and has closed each before it
 * made the next, and the last one too. Its next such file is then unlikely to be a lock.
 */
bool thread_run_makes_files_locked(struct ns *ns, pid_t thread) REQUIRES(ns_lock);

/* What is known when a thread looks up a name that may be missing. */
struct run_outlook {
	unsigned misses; /* how often the name has been missed so far, by any thread */

	/*
	 * How often the latest names of the thread's run were missed, counting the lookup of the
	 * call that made them. That is once for tar, and three times for rsync. It is 0 until the
	 * run has six files that were made with O_EXCL, or 64 names of any kind.
	 */
	unsigned usual_misses;
	bool will_rename; /* it renames each such file into place, and has not renamed the last */

	/*
	 * It makes no files, and has just missed sixteen names that are all still missing, as rsync
	 * does at its start. This is a weaker sign than a run, since a job may poll that many.
	 */
	bool looks_ahead;

	/* It makes no files, and has looked once for each of its six or more new directories. */
	bool makes_directories;
};

struct run_outlook thread_run_outlook_locked(struct ns *ns, struct inode *dir, const char *name,
					     pid_t thread) REQUIRES(ns_lock);
