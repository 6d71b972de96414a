/* wait.h: poll(2) with a deadline. */
#pragma once

#include <errno.h>
#include <poll.h>

#include "base/clock.h"

/* Return: 0 if it is worth looking again, or -ETIMEDOUT once @deadline has passed. */
static inline int poll_until(struct pollfd *fds, nfds_t count, int64_t deadline)
{
	int64_t left = deadline - clock_now();
	struct timespec span = { .tv_sec = left / SEC, .tv_nsec = left % SEC };

	return left <= 0 || ppoll(fds, count, &span, NULL) == 0 ? -ETIMEDOUT : 0;
}
