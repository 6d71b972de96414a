/*
 * io_uring_queue.h: one io_uring, shared by callers that wait for their own transfers. It has no thread.
 *
 * Threading: any thread.
 */
#pragma once

#include "io_batch.h"

/* @pool is borrowed. */
int ring_open(struct pool *pool, struct ring **out, struct err *err);
void ring_close(struct ring *ring); /* takes NULL */

/* Try each of @ops once, and set how much of it is done. Errors are left for a retry to find. */
void ring_attempt(struct ring *ring, enum io_direction direction, struct io_op *ops, size_t count);

/* Quick. Fill in what @out says of io_uring. */
void ring_status(struct ring *ring, struct disk_status *out);
