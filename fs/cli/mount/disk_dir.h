/*
 * disk_dir.h: where the disk tier's files go: the cache_dir, or else the temporary directory.
 *
 * Under the mount point, the daemon would wait for itself. Nothing here creates anything.
 */
#pragma once

#include <limits.h>

#include "options/options.h"

struct disk_dir {
	const char *what;    /* "cache_dir" or "TMPDIR" */
	char path[PATH_MAX]; /* absolute, and through no symlink; it need not exist */
};

int disk_dir_resolve(const struct options *options, struct disk_dir *out, struct err *err);

/*
 * Find the place, refuse one at or under the mount point, and make @options or $TMPDIR name it in
 * a way that neither chdir(2) nor the mount can change. @options then borrows from @out.
 * Call before any thread starts.
 */
int disk_dir_prepare(struct options *options, struct disk_dir *out, struct err *err);
