/*
 * io_batch.h: batches of reads and writes, through io_uring where it works and plainly where not.
 *
 * Threading: any thread.
 */
#pragma once

#include "disk.h"

#define IO_LARGE (128 * KIB) /* below this, neither O_DIRECT nor a registered buffer pays */

struct uring_queue;

struct io_file {
	int fd;
	int direct_fd; /* the same file with O_DIRECT, or -1 */
};

#define IO_NO_FILE ((struct io_file){ -1, -1 })

enum io_direction {
	IO_READ,
	IO_WRITE
};

struct io_op {
	const struct io_file *file;
	struct disk_piece piece;

	/* The outcome; zero at first. Only the end of the file leaves @done short with no error. */
	size_t done;
	int error;

	unsigned *pending; /* private to the ring */
};

/* Give @file a direct descriptor. Return: whether its filesystem has them. */
bool io_file_add_direct(struct io_file *file);
void io_file_close(struct io_file *file);

/* Whether @piece is large and aligned enough for a direct descriptor. */
bool io_suits_direct(const struct disk_piece *piece);

/* Run all of @ops to their end. @ring may be NULL. Return: the first of their errors. */
int io_run(struct uring_queue *ring, enum io_direction direction, struct io_op *ops, size_t count);

/* One plain write, to its end. */
int io_write(const struct io_file *file, uint64_t off, const char *data, size_t len);

/* The descriptor for the first attempt at @op. */
int io_op_fd(const struct io_op *op);

static inline bool io_is_full(int error)
{
	return error == -ENOSPC || error == -EDQUOT;
}

/* A path to the open file @fd, even if it has no name. */
struct io_path {
	char text[32];
};
struct io_path io_path_of(int fd);
