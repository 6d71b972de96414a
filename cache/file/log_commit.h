/*
 * log_commit.h: the timed commits of logs. A log is a file that is open with O_APPEND, or is text
 * under a new name. Its timer stores a snapshot (log_snapshot.h), so that its writers go on
 * meanwhile. log_schedule.h says when.
 */
#pragma once

#include "state.h"

/* A file counts as binary if its first SNIFFED_SIZE bytes contain a NUL. git has a similar test. */
#define SNIFFED_SIZE (4 * KIB)

/*
 * @range of the file has just been written with @data, which is NULL if the bytes are not at hand.
 * An empty @range stands for a truncation to that offset. @old_size is the file's size before.
 */
void log_note_change(struct file *file, struct range range, const char *data, uint64_t old_size)
	REQUIRES(file_io_lock);

/*
 * The last append may be only the first piece of a write(2), or is not. The timer waits briefly for
 * the rest, since another node could otherwise put its bytes in between.
 */
void log_note_piece(struct file *file, bool may_continue) REQUIRES(file_io_lock);

/*
 * Wait for a timed commit that is in flight, and apply its result. If it may have been stored, try
 * it once more. Return: 0 if the file has no snapshot any more; or else the error.
 */
int log_settle(struct file *file) REQUIRES(file_io_lock);

/* Like log_settle(), but a snapshot that is still in doubt is abandoned. */
void log_end_snapshot(struct file *file) REQUIRES(file_io_lock);

/*
 * The file is about to be changed from the offset @from on, and will then have @size bytes. End its
 * snapshot, unless the change can wait behind that.
 */
void log_prepare_change(struct file *file, uint64_t from, uint64_t size, bool appends)
	REQUIRES(file_io_lock);

/* A writer has closed the file. Unless there is another, stop its timer. Hold no lock. */
void log_stop_timer(struct file *file);
