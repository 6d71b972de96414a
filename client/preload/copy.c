#include "copy.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "critical.h"
#include "source.h"
#include "stream_table.h"

struct file_copy {
	struct stream_transfer transfer;
	bool is_sendfile;
	int in, out;
	off64_t *in_offset, *out_offset; /* NULL for the descriptor's own */
};

/* Like the kernel, end a long copy early for a signal handler. */
static ssize_t write_out(struct stream_transfer *transfer, const char *data, size_t len)
{
	const struct file_copy *copy = container_of(transfer, struct file_copy, transfer);
	ssize_t written;

	critical_allow_fatal_signals();
	if (transfer->done && critical_has_pending_signal())
		return 0;
	written = copy->out_offset
			  ? pwrite(copy->out, data, len, *copy->out_offset + transfer->done)
			  : write(copy->out, data, len);
	return written < 0 ? -errno : written;
}

/* Within one mount, copy_file_range() has the store make the copy, which is better still. */
static bool suits_destination(const struct file_copy *copy, const struct statx *source)
{
	struct statx file;

	if (statx(copy->out, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &file) ||
	    !S_ISREG(file.stx_mode) || fcntl(copy->out, F_GETFL) & (O_APPEND | O_DIRECT))
		return false;
	return copy->is_sendfile || file.stx_dev_major != source->stx_dev_major ||
	       file.stx_dev_minor != source->stx_dev_minor;
}

/*
 * Have the kernel check the descriptors and the offsets, by copying nothing. Since Linux 5.19, it
 * refuses copy_file_range() between most filesystems. Programs then use read(), which gains too.
 */
static bool kernel_accepts(const struct file_copy *copy)
{
	if (copy->is_sendfile)
		return syscall(SYS_sendfile, copy->out, copy->in, copy->in_offset, 0L) == 0;
	return syscall(SYS_copy_file_range, copy->in, copy->in_offset, copy->out, copy->out_offset,
		       0L, 0) == 0;
}

static bool choose(struct file_copy *copy, size_t len)
{
	struct statx file;

	if (len < DIRECT_READ_MIN || !source_precheck(copy->in, &file) ||
	    !suits_destination(copy, &file) || !kernel_accepts(copy) ||
	    (copy->in_offset && *copy->in_offset < 0))
		return false;
	return source_choose(copy->in, &file, copy->in_offset ? *copy->in_offset : CURRENT_OFFSET,
			     len, &copy->transfer);
}

/* Unlike read(), these calls do not lock a shared offset. They set it when they have finished. */
static void move_offsets(const struct file_copy *copy)
{
	off64_t end = copy->transfer.offset + copy->transfer.done;

	if (copy->in_offset)
		*copy->in_offset = end;
	else
		lseek(copy->in, end, SEEK_SET);
	if (copy->out_offset)
		*copy->out_offset += copy->transfer.done;
}

static bool try_copy(struct file_copy *copy, size_t len, ssize_t *result)
{
	int program_errno = errno, ret = -ECANCELED;

	copy->transfer.deliver = write_out;
	if (choose(copy, len)) {
		if (!copy->is_sendfile)
			pthread_testcancel();
		critical_enter();
		ret = stream_table_transfer(&copy->transfer);
		if (copy->transfer.done) {
			move_offsets(copy);
			ret = 0;
		}
		critical_leave();
	}
	errno = ret && ret != -ECANCELED ? -ret : program_errno;
	*result = ret ? -1 : (ssize_t)copy->transfer.done;
	return ret != -ECANCELED;
}

bool try_sendfile(int out, int in, off64_t *in_offset, size_t len, ssize_t *result)
{
	struct file_copy copy = {
		.is_sendfile = true, .in = in, .in_offset = in_offset, .out = out
	};

	return try_copy(&copy, len, result);
}

bool try_copy_file_range(int in, off64_t *in_offset, int out, off64_t *out_offset, size_t len,
			 ssize_t *result)
{
	struct file_copy copy = {
		.in = in, .in_offset = in_offset, .out = out, .out_offset = out_offset
	};

	return try_copy(&copy, len, result);
}
