/*
 * file_info.h: asking whether a descriptor can be read by the direct path.
 *
 * Threading: any thread. This takes no lock and allocates nothing, so a signal handler may call it.
 */
#pragma once

#include "direct/protocol.h"

/*
 * On a mount, this costs a round trip to the daemon. On any other file, it usually costs one quick
 * system call. Return: 0, or a negative errno if the caller should use pread().
 */
int file_info_query(int fd, struct direct_file_info *out);
