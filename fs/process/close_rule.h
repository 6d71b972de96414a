/*
 * close_rule.h: which close(2) commits a file. docs/reference/semantics.md has the rule as a table.
 *
 * The kernel tells of every close of every copy of a descriptor, such as those that a subprocess
 * inherits, and only afterwards of the last. So we note who opened the file and who has written
 * it, and a close commits unless one of them is still at work.
 *
 * Threading: any thread.
 * Blocking:  these read /proc, and make no call to the mount.
 */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "cache/file.h"

#define OPEN_WRITERS_MAX 64 /* past so many living ones, the first are forgotten */

/* The processes that use one open(2). */
struct open_users {
	pid_t opener;		     /* or 0, if it cannot be identified */
	_Atomic pid_t *last_changer; /* the file's: the opener of the open that last changed it */
	atomic_bool opener_closed, changed;	 /* the file, through this open */
	_Atomic pid_t writers[OPEN_WRITERS_MAX]; /* the others */
	atomic_uint writers_added;
	_Atomic pid_t last_thread;	     /* that wrote, and so needs no second look */
	_Atomic uint64_t written, commit_at; /* bytes; and how many make the next commit due */
};

/* @thread is 0 if it is in a PID namespace that the mount cannot see. */
void close_rule_record_open(struct open_users *users, pid_t thread, bool truncated);
void close_rule_record_write(struct open_users *users, pid_t thread, uint64_t bytes);

struct close_facts {
	pid_t thread;
	dev_t device;	  /* the mount's, or 0 if that is not known */
	uint64_t inode;	  /* the file's number */
	unsigned writers; /* its handles that are open for writing */
	bool rewriting;
};

struct close_decision {
	enum file_flush flush;
	bool opener_done;   /* it has surely closed its last copy */
	bool writer_killed; /* the opener counts as one. It is found out only for a rewrite. */
};

struct close_decision close_rule_decide(struct open_users *users, const struct close_facts *facts);
