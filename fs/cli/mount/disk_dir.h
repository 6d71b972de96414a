/*
 * disk_dir.h: finding the directory for a mount's files on the local disk, which is the cache_dir
 * or else the temporary directory.
 *
 * That directory must not be under the mount point, or the daemon would send requests to itself and
 * deadlock. These functions do not create the directory.
 */
#pragma once

#include <limits.h>

#include "options/options.h"

struct disk_dir {
	const char *what;    /* the setting that named it: "cache_dir" or "TMPDIR" */
	char path[PATH_MAX]; /* absolute, with symlinks resolved; it need not exist */
};

int disk_dir_resolve(const struct options *options, struct disk_dir *out, struct err *err);

/*
 * Resolve the directory, and refuse it if it is at or under the mount point. Then store its
 * absolute path in @options or in $TMPDIR, so that neither chdir(2) nor the new mount changes which
 * directory is meant. @options then points into @out. Call this before any thread starts.
 */
int disk_dir_prepare(struct options *options, struct disk_dir *out, struct err *err);
