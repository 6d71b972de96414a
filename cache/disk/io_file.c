#include "io_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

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

/*
 * Require alignment to pages, not just to sectors, so that a direct transfer never shares a page
 * with a buffered one.
 */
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
