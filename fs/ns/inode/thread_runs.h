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

/* @thread has looked for @name, by a call such as stat(2), and has been told that it is missing. */
void thread_run_note_look_locked(struct ns *ns, struct inode *dir, const char *name, pid_t thread)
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

/*
 * Whether the next name that @thread looks for is likely to be one that is about to be made here.
 * That takes six names that it looked for and that were then made with O_EXCL, or 64 names of which
 * only one of the two is true. Another thread may have made them, as in rsync.
 */
bool thread_run_expects_misses_locked(struct ns *ns, pid_t thread) REQUIRES(ns_lock);

/*
 * Whether @thread has just looked for sixteen different names that are all still missing, as rsync
 * does before it makes its first file. This is a weaker sign, since a job may poll that many.
 */
bool thread_run_looks_ahead_locked(struct ns *ns, pid_t thread) REQUIRES(ns_lock);
