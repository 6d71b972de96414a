#include "read.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "critical.h"
#include "source.h"
#include "stream_table.h"

struct vector_read {
	struct stream_transfer transfer;
	const struct iovec *iov; /* the element that is being filled */
	size_t filled;		 /* how much of it */
};

/* This is as fast as memcpy(), and reports a bad address instead of crashing. */
static bool copy_checked(void *to, const void *from, size_t len)
{
	struct iovec target = { to, len }, source = { (void *)from, len };
	ssize_t copied = process_vm_readv(gettid(), &target, 1, &source, 1, 0);

	if (copied >= 0 || errno == EFAULT)
		return copied == (ssize_t)len;
	memcpy(to, from, len); /* a sandbox forbids the call */
	return true;
}

static ssize_t scatter(struct stream_transfer *transfer, const char *data, size_t len)
{
	struct vector_read *read = container_of(transfer, struct vector_read, transfer);

	for (size_t done = 0, part; done < len; done += part) {
		for (; read->filled == read->iov->iov_len; read->filled = 0)
			read->iov++;
		part = MIN(len - done, read->iov->iov_len - read->filled);
		if (!copy_checked((char *)read->iov->iov_base + read->filled, data + done, part))
			return -EFAULT;
		read->filled += part;
	}
	return len;
}

/* Return: the number of bytes, or a negative errno. */
static ssize_t read_range(struct stream_transfer *transfer, const struct iovec *iov, int count)
{
	int ret = transfer->len ? stream_table_transfer(transfer) : -ECANCELED;
	ssize_t got;

	if (ret != -ECANCELED && ret != -EFAULT)
		return transfer->done ? (ssize_t)transfer->done : ret;
	critical_allow_fatal_signals();
	got = syscall(SYS_preadv, transfer->fd, iov, count, (long)transfer->offset,
		      (long)(transfer->offset >> 32));
	return got < 0 ? -errno : got;
}

/*
 * Other threads and processes may share the offset. A relative lseek() is atomic, so it claims a
 * range that none of them will read. That may be further on than the range that we had expected,
 * and even past the end of the file, so we give back whatever we have not read.
 */
static ssize_t claim_and_read(struct stream_transfer *transfer, const struct iovec *iov, int count)
{
	off_t claimed = transfer->len;
	off_t end = lseek(transfer->fd, claimed, SEEK_CUR);
	ssize_t got;

	if (end < 0)
		return -errno;
	transfer->offset = end - claimed;
	transfer->len = MIN(claimed, MAX((off_t)transfer->file.size - (end - claimed), 0));
	got = read_range(transfer, iov, count);
	if (got != claimed)
		lseek(transfer->fd, MAX(got, 0) - claimed, SEEK_CUR);
	return got;
}

/* Return: the sum of the lengths, or 0 if the kernel might reject the vector. */
static size_t total_length(const struct iovec *iov, int count)
{
	struct iovec some[32];
	uint64_t total = 0;

	for (int at = 0, part; at < count && count <= IOV_MAX; at += part) {
		part = MIN(count - at, (int)ARRAY_SIZE(some));
		if (!copy_checked(some, iov + at, part * sizeof(*iov)))
			return 0;
		for (int i = 0; i < part; i++)
			total += MIN((uint64_t)some[i].iov_len, TIB);
	}
	return total < MIN(TIB, (uint64_t)SSIZE_MAX) ? total : 0;
}

/* @len is the total length of @iov; or 0 if that is the program's, and so may not be readable. */
static bool try_vector(int fd, const struct iovec *iov, int count, size_t len, int64_t offset,
		       ssize_t *result)
{
	struct vector_read read = { .transfer.deliver = scatter, .iov = iov };
	int program_errno = errno;
	struct statx file;
	ssize_t got;

	if (!source_precheck(fd, &file) ||
	    !source_choose(fd, &file, offset, len ?: total_length(iov, count), &read.transfer)) {
		errno = program_errno;
		return false;
	}
	pthread_testcancel();
	critical_enter();
	got = offset == CURRENT_OFFSET ? claim_and_read(&read.transfer, iov, count)
				       : read_range(&read.transfer, iov, count);
	critical_leave();
	errno = got < 0 ? -got : program_errno;
	*result = MAX(got, -1);
	return true;
}

bool try_readv(int fd, const struct iovec *iov, int count, int64_t offset, ssize_t *result)
{
	return try_vector(fd, iov, count, 0, offset, result);
}

bool try_read(int fd, void *data, size_t len, int64_t offset, ssize_t *result)
{
	return len >= DIRECT_READ_MIN &&
	       try_vector(fd, &(struct iovec){ data, len }, 1, len, offset, result);
}
