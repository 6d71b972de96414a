/* daemon.h: going into the background, while the command waits to hear how the mount went. */
#pragma once

#include "base/err.h"

/* Have malloc() give back what is freed. Call before any thread starts. */
void daemon_limit_heap(void);

/* See that descriptors 0 to 2 are taken, and allow as many others as we may. */
void daemon_prepare_descriptors(void);

/*
 * Call before any thread starts. It returns only in the child, which keeps the terminal for its
 * errors. The parent exits with 0 at daemon_ready(), or else as the child does.
 */
int daemon_fork(int *ready_fd, struct err *err);

/*
 * Let the parent go, along with the terminal and the working directory. Logs go to syslog.
 * In the foreground @ready_fd is -1, and only the service manager is told.
 */
void daemon_ready(int ready_fd);

/* The last commits are to come. At shutdown SIGTERM follows the unmount, and must not end them. */
void daemon_stopping(void);
