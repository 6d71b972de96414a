/*
 * file_info.h: asking whether a descriptor can be read by the direct path.
 *
 * Threading: any thread. This takes no lock and allocates nothing, so a signal handler may call it.
 */
#pragma once

#include <sys/stat.h>

#include "direct/protocol.h"

/*
 * The first step of file_info_query(), which never waits for a daemon. It fills in the type, size
 * and device that the kernel has cached. Return: 0 if the file may be on a mount.
 */
int file_info_precheck(int fd, struct statx *out);

/*
 * On a mount, this costs a round trip to the daemon. On any other file, it usually costs one quick
 * system call. Return: 0, or a negative errno if the caller should use pread().
 */
int file_info_query(int fd, struct direct_file_info *out);
