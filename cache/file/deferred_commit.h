/*
 * deferred_commit.h: the state of a file whose commit failed during an outage, and will be retried.
 * Users see such a file as "waiting for the store". retry.h makes the attempts.
 *
 * Its contents are a kept change on disk, whose data is never altered. Each retry, and each further
 * write, replays that change into a new dirty file.
 */
#pragma once

#include "state.h"

/*
 * Make @kept the file's contents. On success the file takes ownership of @kept, and discards its
 * previous kept change, if any.
 */
int deferred_set(struct file *file, struct kept *kept) REQUIRES(file_io_lock);

/* Remove the file's kept change, if it has one, because the file has been stored. */
void deferred_mark_stored(struct file *file) REQUIRES(file_io_lock);

/* Remove the file's kept change, if it has one, and abort its multipart upload. */
void deferred_discard(struct file *file) REQUIRES(file_io_lock);

/*
 * Stop retrying, leave the kept change for "s3rdmafs recover", and fail the file with @error.
 * There must be no dirty file. Return: @error.
 */
int deferred_give_up(struct file *file, enum kept_cause cause, int error) REQUIRES(file_io_lock);

/*
 * Read from the kept change. Return: PART_DROPPED if some of the bytes exist only in its open
 * multipart upload, from which they cannot be read back.
 */
int deferred_read(struct file *file, struct read_context *reader, struct range range, char *out)
	REQUIRES(file_io_lock);

/*
 * Whether @head shows the base of @kept under another ETag. A version that has been through the
 * journal has a provisional ETag too, and the journal forgets in time which stands for which.
 */
bool kept_base_was_queued(const struct kept *kept, const struct store_reply *head);

/* The file has been renamed, so write its new key into the manifest of the kept change. */
void deferred_rename(struct file *file) REQUIRES(file_io_lock);
