/*
 * commit.h: beginning a change to a file, and committing it, whatever state the file is in: clean,
 * dirty, deferred or deleted.
 */
#pragma once

#include "state.h"

/* Check that the file may grow to @size bytes, and create its dirty file if it has none. */
int file_begin_change(struct file *file, uint64_t size) REQUIRES(file_io_lock);

/* Store whatever is unsaved. Nothing is stored for a file that has been deleted. */
int file_commit(struct file *file) REQUIRES(file_io_lock);

/*
 * Commit because an operation returned PART_DROPPED: it needs an uploaded part whose local copy has
 * been evicted. The store can return those bytes only after a commit.
 */
int file_commit_early(struct file *file) REQUIRES(file_io_lock);
