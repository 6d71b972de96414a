/*
 * copy.h: sendfile() and copy_file_range() from a mount into a regular file, by the direct path.
 *
 * A pipe or a socket is left to the kernel. A write to one can wait for ever, so signal handlers
 * would have to run while we hold a stream.
 *
 * Threading: any thread, or a signal handler.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * Each does what the call of its name does. Return: whether we have, with that call's result in
 * @result and errno. If not, nothing has changed, not even errno.
 */
bool try_sendfile(int out, int in, off64_t *in_offset, size_t len, ssize_t *result);
bool try_copy_file_range(int in, off64_t *in_offset, int out, off64_t *out_offset, size_t len,
			 ssize_t *result);
