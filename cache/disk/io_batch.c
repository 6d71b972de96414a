/*
 * The ring makes one attempt at each transfer. Whatever that leaves, be it short, interrupted or
 * refused, is finished by the plain calls that do all the work where there is no ring.
 */
#include "io_batch.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "io_uring_queue.h"

struct io_path io_path_of(int fd)
{
	struct io_path path;

	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}

bool io_file_add_direct(struct io_file *file)
{
	int access = fcntl(file->fd, F_GETFL) & O_ACCMODE;
	struct io_path path = io_path_of(file->fd);

	file->direct_fd = open(path.text, access | O_DIRECT | O_CLOEXEC);
	return file->direct_fd >= 0;
}

void io_file_close(struct io_file *file)
{
	if (file->direct_fd >= 0)
		close(file->direct_fd);
	if (file->fd >= 0)
		close(file->fd);
	*file = IO_NO_FILE;
}

/* Whole pages, and not just sectors, so that none is shared with a buffered transfer. */
bool io_suits_direct(const struct disk_piece *piece)
{
	uint64_t edges = piece->range.start | piece->range.end | (uintptr_t)piece->data;

	return range_len(piece->range) >= IO_LARGE && edges % getpagesize() == 0;
}

int io_op_fd(const struct io_op *op)
{
	bool direct = op->file->direct_fd >= 0 && io_suits_direct(&op->piece);

	return direct ? op->file->direct_fd : op->file->fd;
}

static ssize_t transfer_rest(int fd, enum io_direction direction, const struct io_op *op)
{
	size_t len = range_len(op->piece.range) - op->done;
	off_t offset = op->piece.range.start + op->done;
	char *data = op->piece.data + op->done;
	ssize_t moved = direction == IO_WRITE ? pwrite(fd, data, len, offset)
					      : pread(fd, data, len, offset);

	return moved < 0 ? -errno : moved;
}

/* The rest of a short transfer may be unaligned, and a device may want more than page alignment. */
static int finish(enum io_direction direction, struct io_op *op)
{
	int buffered = op->file->fd;

	for (int fd = op->done ? buffered : io_op_fd(op); op->done < range_len(op->piece.range);
	     fd = buffered) {
		ssize_t moved = transfer_rest(fd, direction, op);

		if (moved == -EINTR || moved == -EAGAIN || (moved == -EINVAL && fd != buffered))
			continue;
		if (moved < 0)
			return moved;
		if (!moved)
			return direction == IO_WRITE ? -EIO : 0;
		op->done += moved;
	}
	return 0;
}

int io_run(struct uring_queue *ring, enum io_direction direction, struct io_op *ops, size_t count)
{
	int ret = 0;

	if (ring)
		uring_queue_run(ring, direction, ops, count);
	for (struct io_op *op = ops; op < ops + count; op++) {
		op->error = finish(direction, op);
		ret = ret ?: op->error;
	}
	return ret;
}

int io_write(const struct io_file *file, uint64_t off, const char *data, size_t len)
{
	struct io_op op = { .file = file, .piece = { { off, off + len }, (char *)data, NULL } };

	return io_run(NULL, IO_WRITE, &op, 1);
}
