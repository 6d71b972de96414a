/*
 * backing_files.h: the disk cache's side of cache/backing_file.h: whole files that are lent to the
 * kernel, and the thread that prepares them in the background.
 *
 * Until backing_files_start() has succeeded, the other functions do nothing or fail.
 *
 * Threading: any thread.
 */
#pragma once

#include "cache/backing_file.h"
#include "disk.h"

int backing_files_start(struct disk *disk, struct err *err);
void backing_files_stop(struct disk *disk); /* only for disk_close() */

/* These two are as file_open_backing() and file_prepare_backing(). */
int backing_file_open(struct disk *disk, struct block_cache_key key, struct backing_file **out);
void backing_file_prepare_later(struct disk *disk, struct block_cache_key key);

/* For warming, which calls this for every range: do that range's share of sealing the file. */
void backing_file_prepare_share(struct disk *disk, struct block_cache_key key, struct range range);
