/*
 * io_uring_buffers.h: the pool's blocks as a ring's registered buffers, which spares each transfer
 * the pinning of its pages. A block is registered when it is first used, if the lock limit allows.
 *
 * Threading: any thread. All take a NULL @fixed, which registers nothing.
 */
#pragma once

#include "io_batch.h"

struct uring_buffers;
struct io_uring;

/* Both are borrowed. Return: NULL if the kernel cannot do it, as before Linux 5.13. */
struct uring_buffers *uring_buffers_create(struct io_uring *uring, struct pool *pool);
void uring_buffers_destroy(struct uring_buffers *fixed);

/* Return: the registered buffer that has @piece, for as long as its extent is pinned; or -1. */
int uring_buffers_index(struct uring_buffers *fixed, const struct disk_piece *piece);

uint64_t uring_buffers_registered_bytes(const struct uring_buffers *fixed); /* quick */
