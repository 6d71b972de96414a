/*
 * close_rule.h: deciding which close(2) commits a file. docs/reference/semantics.md has the rule as
 * a table.
 *
 * The kernel sends a flush for every close of every copy of a descriptor, including the copies that
 * subprocesses inherit. It tells us which close was the last only afterwards, when it is too late
 * to return an error. So we record which process opened the file and which have written to it, and
 * a close commits unless one of them is still working on the file.
 *
 * Threading: any thread.
 * Blocking:  these functions read /proc, and never access the mount.
 */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "cache/file.h"

/* With more live writers than this, the earliest are forgotten. */
#define OPEN_WRITERS_MAX 64

/* The processes that use one open file description, which is the result of one open(2). */
struct open_users {
	pid_t opener; /* the process that opened it, or 0 if that is not known */

	/*
	 * Points to a value that all handles of the file share: the process that opened the handle
	 * through which the file was last changed.
	 */
	_Atomic pid_t *last_changer;

	atomic_bool opener_closed; /* the opener may have closed its last descriptor */
	atomic_bool changed;	   /* the file has been changed through this handle */

	/* The processes other than the opener that have written. */
	_Atomic pid_t writers[OPEN_WRITERS_MAX];

	atomic_uint writers_added;

	/* The last thread that wrote. If it writes again, we need not look it up in /proc. */
	_Atomic pid_t last_thread;

	/*
	 * The bytes written so far, and how large that total must be before a close by a process
	 * other than the opener commits again.
	 */
	_Atomic uint64_t written, commit_at;
};

/* @thread is 0 if it is in a PID namespace that the mount cannot see. */
void close_rule_record_open(struct open_users *users, pid_t thread, bool truncated);
void close_rule_record_write(struct open_users *users, pid_t thread, uint64_t bytes);

/* What is known about one close(2). */
struct close_facts {
	pid_t thread;
	dev_t device;	  /* the mount's device, or 0 if that is not known */
	uint64_t inode;	  /* the file's inode number */
	unsigned writers; /* how many handles of the file are open for writing */

	/* An existing object was emptied, as by O_TRUNC, and has not been committed since. */
	bool rewriting;
};

struct close_decision {
	enum file_flush flush;

	/* The opener has certainly closed its last copy of the descriptor. */
	bool opener_done;

	/*
	 * The closing process, which opened or wrote to the file, has been killed. This is checked
	 * only if close_facts.rewriting is set.
	 */
	bool writer_killed;
};

struct close_decision close_rule_decide(struct open_users *users, const struct close_facts *facts);
