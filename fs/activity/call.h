/*
 * call.h: counting and timing filesystem calls, for "s3rdmafs status" and "s3rdmafs top".
 *
 * The worker pool brackets the handler of every FUSE request with call_begin() and call_return(),
 * so a new operation is counted without doing anything. In between, the request is the thread's
 * current call. A handler that leaves the answer to another thread uses call_take().
 *
 * Threading: a call belongs to one thread at a time. While nobody runs "top", no lock is taken.
 * Blocking:  call_describe() and the functions that end a call may read /proc.
 */
#pragma once

#include "base/histogram.h"
#include "ns/ns.h"
#include "top.h"

/* The kind of a call is its FUSE opcode, except for this one, which is no opcode. */
#define CALL_DIRECT_READ 0
#define CALL_KINDS 64

/* The totals of one mount. To initialise them, zero them and set @top. */
struct call_stats {
	struct top *top;
	struct {
		struct histogram latency;
		_Atomic uint64_t errors;
	} kinds[CALL_KINDS];
};

struct fs_call {
	struct call_stats *stats;
	unsigned kind; /* one that is CALL_KINDS or more is not counted */
	struct call_origin origin;

	/* The handler sets these. */
	bool failed;
	bool hidden; /* "top" leaves it out; set this before the call is described */
	uint64_t bytes_read, bytes_written;

	/* When a killed caller was answered, ahead of the handler; or 0. It counts as a failure. */
	int64_t abandoned_at;
};

/* Make @call, in which the caller has set @stats, @kind and the ids, the thread's current call. */
void call_begin(struct fs_call *call);

/* The handler has returned. End the current call, unless it has been taken. */
void call_return(void);

struct fs_call *call_current(void); /* NULL outside a handler, and after call_take() */

/* Move the current call to @to. Whoever answers it must then use call_end(). */
void call_take(struct fs_call *to);
void call_end(struct fs_call *call);

/*
 * Say that the call is about @inode or, if @name is given, about that entry of it. "top" shows only
 * calls that have been described. Do it before replying, while the inode and the caller exist.
 */
void call_describe(struct fs_call *call, struct ns *ns, struct inode *inode, const char *name);
