/* Wrappers that the linker puts around system calls, to count them or to inject faults. */
#include "disk_fixture.h"

#include <fcntl.h>
#include <liburing.h>
#include <signal.h>

#include "disk/io_file.h"
#include "wrap.h"

#define SHORT_TRANSFER 70001

struct disk_faults faults;
atomic_uint plain_transfers, fixed_transfers, submissions;

/*
 * Return: the errno to fail a transfer with; or 0, perhaps after shortening *@len. The ledger file
 * is recognised by its size, which is just over 4 KiB.
 */
static int inject_fault(size_t *len, bool writing)
{
	unsigned turn;

	if (*len < 8 * KIB)
		return writing && *len > 4 * KIB ? faults.ledger_error : 0;
	turn = plain_transfers++;
	if (writing && faults.die_writing)
		raise(SIGKILL);
	if (writing && faults.write_error)
		return faults.write_error;
	if (!faults.short_transfers)
		return 0;
	*len = MIN(*len, SHORT_TRANSFER);
	return turn % 5 == 1 ? EINTR : turn % 5 == 3 ? EAGAIN : 0;
}

WRAP(ssize_t, pread64, int fd, void *data, size_t len, off_t offset)
{
	int error = inject_fault(&len, false);

	if (faults.lost_writes && faults.pages_dropped && len >= IO_LARGE) {
		memset(data, 0, len);
		return len;
	}
	return error ? fail_with(error) : __real_pread64(fd, data, len, offset);
}

WRAP(ssize_t, pwrite64, int fd, const void *data, size_t len, off_t offset)
{
	int error = inject_fault(&len, true);

	return error ? fail_with(error) : __real_pwrite64(fd, data, len, offset);
}

WRAP(int, openat64, int dir, const char *path, int flags, mode_t mode)
{
	if (faults.no_tmpfile && (flags & O_TMPFILE) == O_TMPFILE)
		return fail_with(EOPNOTSUPP);
	if (faults.create_error && (flags & O_TMPFILE) == O_TMPFILE)
		return fail_with(faults.create_error);
	return __real_openat64(dir, path, flags, mode);
}

WRAP(int, fallocate64, int fd, int mode, off_t offset, off_t len)
{
	return faults.no_holes ? fail_with(EOPNOTSUPP) : __real_fallocate64(fd, mode, offset, len);
}

WRAP(int, fdatasync, int fd)
{
	return faults.flush_error ? fail_with(faults.flush_error) : __real_fdatasync(fd);
}

WRAP(int, posix_fadvise64, int fd, off_t offset, off_t len, int advice)
{
	if (advice == POSIX_FADV_DONTNEED)
		faults.pages_dropped = true;
	return __real_posix_fadvise64(fd, offset, len, advice);
}

/* Only a shard directory is touched without @times, just before a file in it is resized. */
WRAP(int, futimens, int fd, const struct timespec *times)
{
	void (*hook)(void) = times ? NULL : atomic_exchange(&faults.before_resize, NULL);

	if (hook)
		hook();
	return __real_futimens(fd, times);
}

WRAP(int, sync_file_range, int fd, off_t offset, off_t len, unsigned flags)
{
	int error = atomic_exchange(&faults.write_back_error, 0);

	return error ? fail_with(error) : __real_sync_file_range(fd, offset, len, flags);
}

WRAP(int, io_uring_queue_init, unsigned entries, struct io_uring *ring, unsigned flags)
{
	return -faults.setup_error ?: __real_io_uring_queue_init(entries, ring, flags);
}

WRAP(uint64_t, fabric_raise_lock_limit, void)
{
	return faults.lock_limit ?: UINT64_MAX;
}

/* To fail a write, cut it short here. The pwrite() that finishes it then meets the fault. */
WRAP(int, io_uring_submit, struct io_uring *ring)
{
	if (faults.submit_error)
		return -faults.submit_error;
	if (submissions++ % 2 && faults.short_transfers)
		return -EAGAIN;
	for (unsigned i = ring->sq.sqe_head; i != ring->sq.sqe_tail; i++) {
		struct io_uring_sqe *sqe = &ring->sq.sqes[i & *ring->sq.kring_mask];

		if (sqe->opcode == IORING_OP_READ_FIXED || sqe->opcode == IORING_OP_WRITE_FIXED)
			fixed_transfers++;
		if (faults.short_transfers || faults.write_error || faults.die_writing)
			sqe->len = MIN(sqe->len, 8 * KIB);
	}
	return __real_io_uring_submit(ring);
}
