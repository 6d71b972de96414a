/* commit_failure.h: what becomes of a file's changes when they could not be stored. */
#pragma once

#include "state.h"

/* Whether @error, from the file's dirty file, may go away, so that a later retry could succeed. */
bool failure_is_transient(const struct file *file, int error) REQUIRES(file_io_lock);

/*
 * Report that the file has failed with @error, and keep its changes on disk.
 * Return: whether it now has a deferred commit, either of these changes or of earlier ones.
 */
bool failure_keep_changes(struct file *file, int error) REQUIRES(file_io_lock);
