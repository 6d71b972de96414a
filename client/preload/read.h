/*
 * read.h: read() and its relatives, by the direct path.
 *
 * Threading: any thread, or a signal handler.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

/*
 * Do what preadv() does, or readv() if @offset is CURRENT_OFFSET. Return: whether we have, with
 * that call's result in @result and errno. If not, nothing has changed, not even errno.
 */
bool try_readv(int fd, const struct iovec *iov, int count, int64_t offset, ssize_t *result);
bool try_read(int fd, void *data, size_t len, int64_t offset, ssize_t *result);
