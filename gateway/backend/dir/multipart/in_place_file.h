/*
 * in_place_file.h: a sparse file in each multipart upload, into which parts are written at the
 * offsets that they will have in the object. CompleteMultipartUpload can then rename this file
 * instead of copying the parts.
 *
 * A part must first reserve its range of the file. No range is ever reserved twice, so a retry
 * cannot overwrite the data of another attempt. A part that gets no range goes to a file of its
 * own. Reservations are kept in the file's xattr record, so the fsync of the data makes them
 * durable too.
 *
 * CompleteMultipartUpload replaces that record with the object's metadata. If the request then
 * fails, the file accepts no more reservations, but a retry can still make it the object. An upload
 * never gets a second in-place file.
 *
 * Threading: each writer of a range holds a shared flock(2) on the file, which it takes after
 *            the upload's lock.
 * Errors:    a negative errno. If in_place_reserve() or in_place_take() fails, the caller falls
 *            back to an ordinary temporary file.
 */
#pragma once

#include "backend/dir/files/temp_file.h"
#include "backend/dir/multipart/upload.h"

#define IN_PLACE_FILE "assembly" /* its name on disk */

/* Create and sync the file in @dir, the directory of a new upload. The caller syncs @dir. */
int in_place_create(int dir);

/*
 * Reserve @range for one part. The caller must hold the upload's lock in shared mode (LOCK_SH).
 * Return: a descriptor for in_place_write(), positioned at the start of the range.
 */
int in_place_reserve(const struct stored_upload *upload, const struct byte_range *range);
int in_place_write(int fd, const void *data, size_t len);

/* Free the disk space of a @range that holds no part, if the filesystem can punch holes. */
void in_place_punch_hole(int fd, const struct byte_range *range);

/*
 * Lock the in-place file so that CompleteMultipartUpload can turn it into the object. The caller
 * must hold the upload's lock exclusively (LOCK_EX). This fails if a part is still being written to
 * the file.
 *
 * On success, @out can be passed to object_commit() like a temporary file. Whether or not that
 * commit succeeds, release @out with in_place_release(). Never use temp_discard(), which would
 * delete the parts' data.
 */
int in_place_take(const struct stored_upload *upload, struct temp_entry *out);
void in_place_release(const struct stored_upload *upload, struct temp_entry *file);
