/*
 * log_snapshot.h: storing what a log held at one moment, without holding its I/O lock meanwhile.
 * log_commit.h decides when, and applies the result.
 *
 * The file's own dirty file keeps all its changes until the snapshot is known to be stored, so a
 * failure loses nothing. For as long as the file has a snapshot, it may only grow. An attempt that
 * may have reached the store can therefore be repeated with just the same bytes.
 *
 * Threading: the holder of the I/O lock, except for snapshot_store().
 */
#pragma once

#include "state.h"
#include "write/commit_doubt.h"

struct log_snapshot {
	struct commit_target target;
	struct ancestor last_commit; /* @target points to it */
	uint64_t size;
	struct commit_doubt doubt;

	/* One attempt. From snapshot_prepare() until @in_flight is cleared, its thread owns all. */
	struct dirty_file *copy; /* NULL between attempts */
	bool borrows_upload;
	atomic_bool in_flight;
	int result;
	struct version *stored; /* after a success */
	bool displaced;		/* as for append_commit() */
};

/*
 * Begin an attempt, which snapshot_store() must then make. If the file has no snapshot yet, one is
 * taken of all that it holds, to be committed with @intent. No part may be in flight.
 */
int snapshot_prepare(struct file *file, struct write_intent intent) REQUIRES(file_io_lock);

/* Make the attempt. This needs no lock. The snapshot may be freed as soon as that is over. */
void snapshot_store(struct log_snapshot *snapshot);

/* Wait until the file's snapshot is not in flight. */
void snapshot_wait(struct file *file) REQUIRES(file_io_lock);

/* Free what the last attempt holds. It must not be in flight. */
void snapshot_end_attempt(struct file *file) REQUIRES(file_io_lock);

/* Free a snapshot whose result has been applied. */
void snapshot_free(struct file *file) REQUIRES(file_io_lock);

/* Wait for the file's snapshot, if it has one, and leave its bytes to the file's next commit. */
void snapshot_abandon(struct file *file) REQUIRES(file_io_lock);

/*
 * Whether the object that @head describes is an abandoned snapshot that has been stored after all.
 * It then begins with all the bytes of the file's base, and can take the place of that.
 */
bool snapshot_was_stored(struct file *file, const struct store_reply *head) REQUIRES(file_io_lock);
