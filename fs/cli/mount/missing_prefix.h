/*
 * missing_prefix.h: the warning for a read-only mount of a prefix that has no keys.
 *
 * A writable mount may be about to create its prefix. On a read-only mount, an empty prefix is
 * probably a typing mistake, which would otherwise look like an empty dataset.
 */
#pragma once

#include "fuse/mount.h"

/*
 * If the mount is read-only and has a prefix, list the prefix, and log a warning if it is empty. A
 * failed listing is ignored. Call this before daemon_ready(), while the log still goes to the
 * terminal.
 */
void warn_if_prefix_is_missing(const struct mount *mount);
