/*
 * io_uring_queue.h: one io_uring instance, shared by all the threads that do disk I/O. It has no
 * thread of its own: each caller submits its transfers and waits for them.
 *
 * Threading: any thread.
 */
#pragma once

#include "io_file.h"

struct uring_queue;

/* @pool is borrowed. */
int uring_queue_open(struct pool *pool, struct uring_queue **out, struct err *err);
void uring_queue_close(struct uring_queue *ring); /* takes NULL */

/*
 * Try each of @ops once, wait, and set its count of bytes done. Errors are not reported: a failed
 * operation has 0 bytes done, and the caller meets the error when it retries without io_uring.
 */
void uring_queue_run(struct uring_queue *ring, enum io_direction direction, struct io_op *ops,
		     size_t count);

/* Fill in the fields of @out that are about io_uring. Never blocks. */
void uring_queue_status(struct uring_queue *ring, struct disk_status *out);
