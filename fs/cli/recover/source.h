/* source.h: where "s3rdmafs recover" looks for kept changes. */
#pragma once

#include <string.h>

#include "cache/kept.h"
#include "control/ioctl.h"

/* The user's PATH is either on a mount, or is a directory in which mounts keep changes. */
struct kept_source {
	const char *path;

	/*
	 * A descriptor that is open on the mount. If PATH is not on a mount, this is -1 and
	 * @location.origin is empty.
	 */
	int mount;

	struct kept_location location;
};

/*
 * Several mounts can keep their changes in one directory. If PATH is on a mount, include only the
 * changes that have its origin: the same endpoint, bucket and prefix.
 */
static inline bool kept_source_includes(const struct kept_source *source, const struct kept *kept)
{
	return source->mount < 0 || strcmp(kept->origin, source->location.origin) == 0;
}
