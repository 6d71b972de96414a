/*
 * in_place_file.h: a sparse file in each multipart upload, into which parts are written at the
 * offsets that they will have in the object. Completion then renames it instead of copying parts.
 *
 * A part must first reserve its range. No range is ever reserved twice, so a retry cannot overwrite
 * the data of another attempt; a part that gets no range goes to a file of its own. Reservations
 * are kept in the file's record, so the fsync of the data makes them durable too.
 *
 * A completion replaces that record with the object's. If the completion then fails, the file takes
 * no more reservations, but a later completion can still use it. It is never created a second time.
 *
 * Threading: each writer of a range holds a shared flock(2) on the file, taken after the upload's.
 * Errors:    a negative errno. If reserving or taking fails, the caller does without this file.
 */
#pragma once

#include "backend/dir/files/temp_file.h"
#include "backend/dir/multipart/upload.h"

#define IN_PLACE_FILE "assembly" /* its name on disk */

/* Create and sync the file in @dir, the directory of a new upload. The caller syncs @dir. */
int in_place_create(int dir);

/*
 * Reserve @range. The caller holds the upload's LOCK_SH.
 * Return: a descriptor for in_place_write(), positioned at the start of the range.
 */
int in_place_reserve(const struct stored_upload *upload, const struct byte_range *range);
int in_place_write(int fd, const void *data, size_t len);

/* Free the disk space of a @range that holds no part, if the filesystem can punch holes. */
void in_place_punch_hole(int fd, const struct byte_range *range);

/*
 * Lock the file for a completion, which holds the upload's LOCK_EX. This fails if a part is still
 * being written to it. Otherwise @out can be committed like a temporary file. Whether or not that
 * succeeds, end with in_place_release() and never with temp_discard(), which would delete the data.
 */
int in_place_take(const struct stored_upload *upload, struct temp_entry *out);
void in_place_release(const struct stored_upload *upload, struct temp_entry *file);
