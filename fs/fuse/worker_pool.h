/* worker_pool.h: the threads that read requests from the kernel, and see each through to its reply.
 */
#pragma once

#include <fuse_lowlevel.h>

/*
 * Serve @session until it ends, and wait for the requests that are under way. Call it on the thread
 * that takes the signals.
 * Return: 0 after an unmount; positive if it was told to stop while still mounted; or -errno.
 */
int worker_pool_run(struct fuse_session *session);
