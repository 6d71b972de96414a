/*
 * assembly.h: the sparse file in which an upload's parts can be written where they will lie in the
 * object, so that completion has only to rename it.
 *
 * A range of it is granted once and never again, so no attempt can spoil the bytes of another. A
 * part that gets no range has a file of its own. The grants are in the file's record, and so reach
 * the disk with the bytes. Once the file has been sealed as an object it grants no more, but can be
 * seized again until it has left; nothing makes a new one.
 *
 * Threading: whoever writes a range holds a shared flock(2) on the file, which comes after the
 *            upload's.
 * Errors:    a negative errno. That of a claim or a seizure only means doing without the file.
 */
#pragma once

#include "backend/dir/multipart/upload.h"

#define IN_PLACE_FILE "assembly"

/* In the directory of a new upload. The file is synced, but not its name. */
int in_place_create(int dir);

/* Return: a descriptor that is set to the start of @range. Needs the upload's LOCK_SH. */
int in_place_reserve(const struct stored_upload *upload, const struct byte_range *range);
int in_place_write(int fd, const void *data, size_t len);

/* Give back the room of a @range that holds no part, where the filesystem can. */
void in_place_punch_hole(int fd, const struct byte_range *range);

/*
 * Take the file, unless somebody is still writing to it. Needs the upload's LOCK_EX.
 * @out can be moved; release it in any case, and do not discard it.
 */
int in_place_take(const struct stored_upload *upload, struct temp_file *out);
void in_place_release(const struct stored_upload *upload, struct temp_file *file);
