/* commit_dirty.h: committing a file's unsaved changes, and making the result its new base. */
#pragma once

#include "state.h"

/* The file must have a dirty file. Whatever the result, it has none afterwards. */
int file_commit_dirty(struct file *file) REQUIRES(file_io_lock);

/*
 * The dirty file has been stored as @stored, whose reference this takes. A multipart upload has the
 * metadata that it began with, so if that has changed since, a second commit follows, and may fail.
 */
int file_finish_commit(struct file *file, struct version *stored) REQUIRES(file_io_lock);

/* Store the base again, with the file's current metadata and size. There must be no dirty file. */
int file_commit_meta(struct file *file) REQUIRES(file_io_lock);
