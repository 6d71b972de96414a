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

/* Declare a descriptor with this instead of "int". A negative value (an error) is not closed. */
#define SCOPED_FD __attribute__((cleanup(fd_close))) int

/* Take ownership of the descriptor in *@fd, so that it is not closed at the end of the scope. */
static inline int fd_take(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}
