/*
 * Each transfer is tried once through io_uring. If that attempt is short, interrupted or refused,
 * pread(2) or pwrite(2) does the rest. The same code does the whole transfer when there is no
 * io_uring.
 */
#include "io_batch.h"

#include <unistd.h>

#include "io_uring_queue.h"

static ssize_t transfer_rest(int fd, enum io_direction direction, const struct io_op *op)
{
	size_t len = range_len(op->piece.range) - op->done;
	off_t offset = op->piece.range.start + op->done;
	char *data = op->piece.data + op->done;
	ssize_t moved = direction == IO_WRITE ? pwrite(fd, data, len, offset)
					      : pread(fd, data, len, offset);

	return moved < 0 ? -errno : moved;
}

/*
 * Do what remains of @op. Only a transfer's first try uses O_DIRECT: the rest of a short transfer
 * may be unaligned, and a device that needs more than page alignment fails with EINVAL.
 */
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
