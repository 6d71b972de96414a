/* scoped_fd.h: file descriptors that are closed automatically at the end of their scope. */
#pragma once

#include <unistd.h>

/* Close *@fd unless it is negative, and set it to -1. */
static inline void fd_close(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

/* Use in place of "int". A negative value, such as an errno, is not closed. */
#define SCOPED_FD __attribute__((cleanup(fd_close))) int

/* Take over the descriptor in *@fd, so that it stays open at the end of the scope. */
static inline int fd_take(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}
