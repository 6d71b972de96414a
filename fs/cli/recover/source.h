/* source.h: what the parts of "s3rdmafs recover" share. */
#pragma once

#include <string.h>

#include "cache/kept.h"
#include "control/ioctl.h"

/* Where the changes are, and the mount that they belong to, if that was given. */
struct kept_source {
	const char *path;
	int mount; /* a descriptor on it; or -1, and then @location has no origin */
	struct kept_location location;
};

static inline bool kept_source_includes(const struct kept_source *source, const struct kept *kept)
{
	return source->mount < 0 || strcmp(kept->origin, source->location.origin) == 0;
}

/* list.c: print them, the oldest first. */
int recover_list(const struct kept_source *source, bool as_json, struct err *err);

/*
 * extract.c: write the bytes of @kept to the file at @path, which must be new unless @replace is
 * set or the change is a patch. -ENODATA: all was written that can be, and that is not all.
 */
int recover_extract(const struct kept *kept, const char *path, bool replace, struct err *err);
