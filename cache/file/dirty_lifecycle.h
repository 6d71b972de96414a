/* dirty_lifecycle.h: creating and destroying the struct dirty_file that holds a file's changes. */
#pragma once

#include "state.h"

/* Create a dirty file whose contents are those of the base. The file must not have one yet. */
int file_begin_dirty(struct file *file) REQUIRES(file_io_lock);

/*
 * Destroy the dirty file, if there is one. With an @error, its changes are first kept on disk, and
 * one of three things happens:
 *
 * - If a retry may succeed, the commit is deferred.
 * - Or else, if an earlier commit is still deferred, the file goes back to those contents.
 * - Or else the file fails for good.
 *
 * Return: @error.
 */
int file_end_dirty(struct file *file, int error) REQUIRES(file_io_lock);

/*
 * Check whether a part has failed in the background, or a writer has been killed. If so, end the
 * dirty file with that error. Return: that error; or the one that the file had already; or 0.
 */
int file_check_failure(struct file *file) REQUIRES(file_io_lock);
