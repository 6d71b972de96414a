/*
 * commit.h: beginning a change to a file, and committing it, whatever state the file is in: clean,
 * dirty, deferred or deleted.
 */
#pragma once

#include "state.h"

/* Make sure that the file has a dirty file, and that it may grow to @size bytes. */
int file_begin_change(struct file *file, uint64_t size) REQUIRES(file_io_lock);

/* Store whatever is unsaved. Nothing is stored for a file that has been deleted. */
int file_commit(struct file *file) REQUIRES(file_io_lock);

/* Commit after a PART_DROPPED, since that is the only way to make an evicted part readable. */
int file_commit_early(struct file *file) REQUIRES(file_io_lock);
