/*
 * source.h: deciding whether a call of the program should take the direct path.
 *
 * Threading: any thread, outside a critical section. Both functions may change errno.
 * Blocking:  source_choose() waits for the daemon, but only if all its other checks have passed.
 */
#pragma once

#include <sys/stat.h>

#include "stream.h"

/* In place of an offset: the descriptor's own. preadv2() uses the same value. */
#define CURRENT_OFFSET (-1)

/* The quick checks. Return: whether @fd may be a large file on a mount, which @out describes. */
bool source_precheck(int fd, struct statx *out);

/*
 * The other checks, for a @file that has passed source_precheck(). Return: whether to take the
 * call. If so, @out has the descriptor, the daemon's description of the file, and the range, cut
 * short at the end of the file.
 */
bool source_choose(int fd, const struct statx *file, int64_t offset, size_t len,
		   struct stream_transfer *out);
