/*
 * backing_file.h: plain local files that hold exactly the bytes of a large object, for the kernel
 * to read without asking us.
 *
 * Nothing checks those reads, so a backing file is given out only after all of it has been
 * verified. It shows one version for ever, which suits only a mount whose files never change.
 *
 * Ownership: a backing file stays in the cache, and counts against cache_size, until it is closed.
 *            Close them all before cache_destroy().
 * Threading: any thread.
 * Blocking:  every call but backing_file_fd() may wait for the disk. None asks the store.
 */
#pragma once

#include "cache/file.h"

struct backing_file;

/* Open some file on the cache_dir's filesystem, to test the kernel with. Return: a descriptor. */
int cache_open_sample_file(struct cache *cache);

/* From now on, keep large objects so that they can become backing files. Call it at most once. */
int cache_enable_backing_files(struct cache *cache, struct err *err);

/*
 * Fails unless the file is large and wholly in the cache_dir. If it has yet to be verified, this
 * waits for at most a few seconds. If that is not enough, it fails, and the work goes on in the
 * background.
 */
int file_open_backing(struct file_handle *handle, struct backing_file **out);

/* The file may be wholly cached by now. If so, get it ready while the disk is idle. */
void file_prepare_backing(struct file_handle *handle);

int backing_file_fd(const struct backing_file *file);

/* Whether something has written to the file since it was verified. */
bool backing_file_has_changed(const struct backing_file *file);

void backing_file_close(struct backing_file *file);
