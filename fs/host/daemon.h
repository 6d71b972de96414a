/*
 * daemon.h: becoming a daemon, while the command that the user ran waits for the mount's outcome.
 */
#pragma once

#include "base/err.h"

/* Make malloc() return freed memory to the kernel. Call this before any thread starts. */
void daemon_limit_heap(void);

/*
 * Open /dev/null on any of descriptors 0 to 2 that is closed, so that no other file is mistaken for
 * a standard stream. Also raise the limit on open files as far as we are allowed.
 */
void daemon_prepare_descriptors(void);

/*
 * Fork. This returns only in the child, which still writes its errors to the terminal. The parent
 * exits with 0 when the child calls daemon_ready(), and with 1 if the child exits first. Call this
 * before any thread starts.
 */
int daemon_fork(int *ready_fd, struct err *err);

/*
 * Report that the mount works. The parent exits, and the daemon leaves the terminal and the working
 * directory, and logs to syslog from now on. In the foreground, @ready_fd is -1, and this only
 * notifies systemd.
 */
void daemon_ready(int ready_fd);

/*
 * Report that the daemon is stopping, and ignore SIGTERM and SIGHUP from now on. At system shutdown
 * SIGTERM follows the unmount, and must not interrupt the commits of the last files.
 */
void daemon_stopping(void);
