/*
 * retry.h: retrying a commit that was deferred because of an outage.
 * For each function, the file must have a deferred commit, and no dirty file.
 */
#pragma once

#include "state.h"

/*
 * Check by a HEAD that the deferred commit can still be made. If the failed commit turns out to
 * have reached the store, the file is no longer deferred. After a conflict or a refusal, the kept
 * change is left for "s3rdmafs recover". Return: 0 if the key still holds the base version, or
 * holds the object that the failed commit made.
 */
int retry_check_store(struct file *file) REQUIRES(file_io_lock);

/* Try to store the file. After a transient error, its commit stays deferred. */
int retry_commit(struct file *file) REQUIRES(file_io_lock);

/*
 * Prepare the file for a further change. This creates a dirty file with the deferred contents, or
 * an empty one if @empty. No dirty file is created if the deferred contents turn out to be stored
 * already, or have to be committed first because they have an open multipart upload.
 */
int retry_begin_change(struct file *file, bool empty) REQUIRES(file_io_lock);
