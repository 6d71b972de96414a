/* commit_dirty.h: committing a file's unsaved changes, and making the result its new base. */
#pragma once

#include "state.h"

/* @file->content.dirty must be set. Whatever the result, it is NULL afterwards. */
int file_commit_dirty(struct file *file) REQUIRES(file_io_lock);

/*
 * Make @stored, the version that the dirty file was just stored as, the file's base. This takes
 * ownership of the caller's reference. A multipart upload keeps the metadata that it began with. If
 * the metadata has changed since, this makes a second commit to update it, which may fail.
 */
int file_finish_commit(struct file *file, struct version *stored) REQUIRES(file_io_lock);

/*
 * Whether to copy the version that @dirty has just made onto itself, so that readers elsewhere can
 * follow an append whose upload began too early to say what it is.
 */
bool file_needs_ancestry_copy(const struct dirty_file *dirty);

/* Store the base again, with the file's current metadata and size. There must be no dirty file. */
int file_commit_meta(struct file *file) REQUIRES(file_io_lock);

/* Store the base again with @meta. There must be no dirty file. A failure changes nothing. */
int file_copy_in_place(struct file *file, const struct fields *meta) REQUIRES(file_io_lock);
