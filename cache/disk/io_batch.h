/*
 * io_batch.h: batches of disk reads and writes. They go through io_uring where it is available, and
 * otherwise through pread(2) and pwrite(2).
 *
 * Threading: any thread.
 */
#pragma once

#include "io_file.h"

struct uring_queue;

/* Run all of @ops and wait for them. @ring may be NULL. Return: 0, or the first of their errors. */
int io_run(struct uring_queue *ring, enum io_direction direction, struct io_op *ops, size_t count);

/* Write all @len bytes at @off, without io_uring. */
int io_write(const struct io_file *file, uint64_t off, const char *data, size_t len);
