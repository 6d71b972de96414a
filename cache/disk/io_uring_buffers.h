/*
 * io_uring_buffers.h: registers the blocks of the buffer pool with io_uring as "fixed buffers", so
 * that the kernel need not pin their pages for each transfer. A block is registered when it is
 * first used, if RLIMIT_MEMLOCK allows.
 *
 * Threading: any thread. All the functions accept a NULL @buffers, and then register nothing.
 */
#pragma once

#include "io_file.h"

struct uring_buffers;
struct io_uring;

/* @uring and @pool are borrowed. Return: NULL if the kernel lacks support, as before Linux 5.13. */
struct uring_buffers *uring_buffers_create(struct io_uring *uring, struct pool *pool);
void uring_buffers_destroy(struct uring_buffers *buffers);

/*
 * Return: the index of the registered buffer that contains @piece, or -1 if there is none. The
 * index is valid for as long as the piece's extent is pinned.
 */
int uring_buffers_index(struct uring_buffers *buffers, const struct disk_piece *piece);

uint64_t uring_buffers_registered_bytes(const struct uring_buffers *buffers); /* never blocks */
