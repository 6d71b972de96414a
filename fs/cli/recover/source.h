/* source.h: what the parts of "s3rdmafs recover" share. */
#pragma once

#include <string.h>

#include "cache/kept.h"
#include "control/ioctl.h"

/* Where the changes are, and the mount that they belong to, if that was given. */
struct recovery {
	const char *path;
	int mount; /* a descriptor on it; or -1, and then @site has no origin */
	struct kept_site site;
};

static inline bool recovery_covers(const struct recovery *recovery, const struct kept *kept)
{
	return recovery->mount < 0 || strcmp(kept->origin, recovery->site.origin) == 0;
}

/* list.c: print them, the oldest first. */
int recover_list(const struct recovery *recovery, bool as_json, struct err *err);

/*
 * extract.c: write the bytes of @kept to the file at @path, which must be new unless @replace is
 * set or the change is a patch. -ENODATA: all was written that can be, and that is not all.
 */
int recover_extract(const struct kept *kept, const char *path, bool replace, struct err *err);
