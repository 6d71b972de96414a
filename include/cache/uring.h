/* uring.h: whether this process could do disk I/O through io_uring. */
#pragma once

#include "base/err.h"

/* Set up a ring and run one request. Kernels, sysctls and seccomp filters all may forbid it. */
int uring_probe(struct err *err);
