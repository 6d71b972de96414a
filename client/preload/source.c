#include "source.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "critical.h"
#include "history.h"
#include "lib/file_info.h"
#include "stream_table.h"

/* The mount fetches a small file whole, and often before it is opened. */
#define FILE_SIZE_MIN (8 * MIB)

/* The kernel's read-ahead never gets this far ahead of a reader. */
#define BEYOND_READ_AHEAD (256 * MIB)

/*
 * Headers from before Linux 6.5 lack the number of cachestat(). It differs between architectures,
 * but on each of them it is 27 more than that of pidfd_send_signal().
 */
#ifndef SYS_cachestat
#define SYS_cachestat (SYS_pidfd_send_signal + 27)
#endif

/* cachestat() fails unless the user owns the file or may write it, and mincore() tells no more. */
static bool is_in_page_cache(int fd, uint64_t offset, uint64_t len)
{
	uint64_t range[] = { offset, len }, page = getpagesize();
	struct {
		uint64_t cached, others[4];
	} pages;

	return syscall(SYS_cachestat, fd, range, &pages, 0) == 0 &&
	       pages.cached * page >= align_up(offset + len, page) - align_down(offset, page);
}

/*
 * A file that is in the page cache is best read from there. But the range may be there only because
 * the kernel has read ahead. If we left it to the kernel, that would read further ahead, and so we
 * would never get to take a call. So look at a page beyond the reach of read-ahead too.
 */
static bool is_cached(int fd, uint64_t offset, size_t len, uint64_t size)
{
	return is_in_page_cache(fd, MIN(offset + len + BEYOND_READ_AHEAD, size) - 1, 1) &&
	       is_in_page_cache(fd, offset, len);
}

bool source_precheck(int fd, struct statx *out)
{
	return !critical_is_active() && file_info_precheck(fd, out) == 0 &&
	       out->stx_size >= FILE_SIZE_MIN && stream_table_is_ours();
}

bool source_choose(int fd, const struct statx *file, int64_t offset, size_t len,
		   struct stream_transfer *out)
{
	uint64_t call_max =
		align_down(INT_MAX, getpagesize()); /* the kernel's limit for one call */
	int flags;

	if (len < DIRECT_READ_MIN || len > SSIZE_MAX)
		return false;
	if (offset == CURRENT_OFFSET)
		offset = lseek(fd, 0, SEEK_CUR);
	if (offset < 0 || (uint64_t)offset >= file->stx_size)
		return false;
	out->fd = fd;
	out->offset = offset;
	out->len = MIN(MIN(len, call_max), file->stx_size - offset);
	out->history = history_key(file);
	flags = fcntl(fd, F_GETFL);
	/* With O_DIRECT, the kernel would neither cache nor read ahead. */
	return (flags & O_ACCMODE) == O_RDONLY &&
	       (flags & O_DIRECT || history_favours_direct(out->history, offset, out->len)) &&
	       !is_cached(fd, offset, out->len, file->stx_size) &&
	       file_info_query(fd, &out->file) == 0 && out->file.size == file->stx_size;
}
