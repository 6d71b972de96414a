/* uring.h: whether this process could do disk I/O through io_uring. */
#pragma once

#include "base/err.h"

/*
 * Set up a ring and run one request on it. An old kernel, a sysctl or a seccomp filter may each
 * forbid that.
 */
int uring_probe(struct err *err);
