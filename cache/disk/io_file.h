/*
 * io_file.h: an open file on the local disk, with an optional second descriptor for O_DIRECT, and
 * the description of one read or write of it. io_batch.h runs those reads and writes.
 *
 * Threading: any thread.
 */
#pragma once

#include "disk.h"

/* For transfers smaller than this, neither O_DIRECT nor a registered buffer is worth its cost. */
#define IO_LARGE (128 * KIB)

struct io_file {
	int fd;
	int direct_fd; /* the same file opened with O_DIRECT, or -1 */
};

#define IO_NO_FILE ((struct io_file){ -1, -1 })

enum io_direction {
	IO_READ,
	IO_WRITE
};

/* One read or write. */
struct io_op {
	const struct io_file *file;
	struct disk_piece piece;

	/*
	 * The outcome: @done is the bytes transferred, and @error is 0 or a negative errno. Both
	 * must start as zero. If @done is short and there is no error, a read has reached the end
	 * of the file.
	 */
	size_t done;
	int error;

	unsigned *pending; /* private to io_uring_queue.c */
};

/* Open @file a second time, with O_DIRECT. Return: false if that fails, which is harmless. */
bool io_file_add_direct(struct io_file *file);
void io_file_close(struct io_file *file);

/* Whether @piece is large enough, and well enough aligned, for O_DIRECT. */
bool io_suits_direct(const struct disk_piece *piece);

/* The descriptor to try @op on first: the O_DIRECT one if there is one and @op suits it. */
int io_op_fd(const struct io_op *op);

/* Whether @error means that the filesystem or the user's quota is full. */
static inline bool io_is_full(int error)
{
	return error == -ENOSPC || error == -EDQUOT;
}

/* A path under /proc that leads to the open file @fd, even if the file has no name. */
struct io_path {
	char text[32];
};
struct io_path io_path_of(int fd);
