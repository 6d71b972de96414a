/* worker_pool.h: the threads that read FUSE requests from the kernel, and handle them. */
#pragma once

#include <fuse_lowlevel.h>
#include <stdbool.h>

#include "activity/call.h"

/*
 * Serve @session until it ends, and wait for the requests in progress. Call this on the thread that
 * receives signals. Up to @readers threads read from the kernel at a time. Each request is
 * counted in @stats.
 * Return: 0 after an unmount; a positive number if it was told to stop while still mounted; or a
 * negative errno.
 */
int worker_pool_run(struct fuse_session *session, unsigned readers, struct call_stats *stats);

/* The call to give to call_begin() before @request is handled, whichever thread handles it. */
struct fs_call worker_pool_call_for(const struct fuse_buf *request, struct call_stats *stats);

/*
 * Call these around a wait that only another request can end, as for a lock. The thread does not
 * count towards the limit on threads meanwhile, so that the other request always finds one. The
 * waiter must give up once worker_pool_is_stopping().
 */
void worker_pool_begin_long_wait(void);
void worker_pool_end_long_wait(void);
bool worker_pool_is_stopping(void);
