/*
 * io_uring_queue.h: one io_uring, shared by callers that wait for their own transfers. It has no
 * thread.
 *
 * Threading: any thread.
 */
#pragma once

#include "io_batch.h"

/* @pool is borrowed. */
int uring_queue_open(struct pool *pool, struct uring_queue **out, struct err *err);
void uring_queue_close(struct uring_queue *ring); /* takes NULL */

/* Try each of @ops once, and set how much of it is done. Errors are left for a retry to find. */
void uring_queue_run(struct uring_queue *ring, enum io_direction direction, struct io_op *ops,
		     size_t count);

/* Quick. Fill in what @out says of io_uring. */
void uring_queue_status(struct uring_queue *ring, struct disk_status *out);
