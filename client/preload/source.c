#include "source.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "critical.h"
#include "lib/file_info.h"
#include "stream_table.h"

/* The mount fetches a small file whole, and often before it is opened. */
#define FILE_SIZE_MIN (8 * MIB)

/* The kernel's read-ahead never gets this far ahead of a reader. */
#define BEYOND_READ_AHEAD (256 * MIB)

/* This call is from Linux 6.5. Recent calls are numbered in the same order on all architectures. */
#ifndef SYS_cachestat
#define SYS_cachestat (SYS_pidfd_send_signal + 27)
#endif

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
 * A file that is in the page cache is best read from there. But if the range is there only because
 * the kernel has read ahead, each real call would make it read further, and we would never take
 * over. So look at a distant page too.
 */
static bool is_cached(int fd, uint64_t offset, size_t len, uint64_t size)
{
	return is_in_page_cache(fd, MIN(offset + len + BEYOND_READ_AHEAD, size) - 1, 1) &&
	       is_in_page_cache(fd, offset, len);
}

bool source_precheck(int fd, size_t len, struct statx *out)
{
	return len >= DIRECT_READ_MIN && len <= SSIZE_MAX && !critical_is_active() &&
	       file_info_precheck(fd, out) == 0 && out->stx_size >= FILE_SIZE_MIN &&
	       stream_table_is_ours();
}

bool source_choose(int fd, const struct statx *file, int64_t offset, size_t len,
		   struct stream_transfer *out)
{
	uint64_t call_max = align_down(INT_MAX, getpagesize()); /* as in the kernel */

	if (offset == CURRENT_OFFSET)
		offset = lseek(fd, 0, SEEK_CUR);
	if (offset < 0 || (uint64_t)offset >= file->stx_size)
		return false;
	out->fd = fd;
	out->offset = offset;
	out->len = MIN(MIN(len, call_max), file->stx_size - offset);
	return (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY &&
	       !is_cached(fd, offset, out->len, file->stx_size) &&
	       file_info_query(fd, &out->file) == 0 && out->file.size == file->stx_size;
}
