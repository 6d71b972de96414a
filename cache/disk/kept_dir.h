/*
 * kept_dir.h: the directory that holds kept changes (cache/kept.h), which are changes to files that
 * could not be stored. Its files count against cache_size for as long as they exist.
 *
 * With a cache_dir it is "unsaved/" in the user's directory there. Without one it is a private
 * directory with a random name in the temporary directory.
 *
 * Threading: any thread.
 */
#pragma once

#include <glob.h>

#include "space_accounting.h"

/* Return: a descriptor of the directory, whose path is then in @disk->kept_dir_path. */
int kept_dir_open(struct disk *disk, bool create) REQUIRES(accounting_lock);

/*
 * List the files that match @pattern in all of @owner's directories of kept changes under @place,
 * which is a cache_dir or a temporary directory. Call globfree() on @out even after a failure.
 */
int kept_dir_find(const char *place, uid_t owner, const char *pattern, glob_t *out);

/* Flush the directory that contains @path to disk. */
void kept_dir_sync(const char *path);

/* Tell the space accounting that files totalling @bytes have been removed from the directory. */
void kept_dir_subtract_usage(struct disk *disk, uint64_t bytes);

/* Measure the directory's files again for the space accounting, if the directory has changed. */
void kept_dir_recount(struct disk *disk) REQUIRES(accounting_lock);
