#include "file_info.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "process.h"

/*
 * The devices that have recently shown not to be our mounts, so that NFS or another FUSE filesystem
 * is not asked before every read. An entry is good for about a second, since device numbers are
 * reused. Its upper half is the time and its lower half the minor number.
 */
static _Atomic uint64_t other_devices[16];

int file_info_query(int fd, struct direct_file_info *out)
{
	_Atomic uint64_t *known;
	struct statx file;
	uint64_t entry;

	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &file))
		return -errno;
	/* FUSE, like all filesystems without a block device, has the major number 0. */
	if (!S_ISREG(file.stx_mode) || file.stx_dev_major)
		return -ENOTTY;
	known = &other_devices[file.stx_dev_minor % ARRAY_SIZE(other_devices)];
	entry = (uint64_t)(process_clock_ms() / 1000) << 32 | file.stx_dev_minor;
	if (*known == entry)
		return -ENOTTY;
	out->magic = 0;
	if (ioctl(fd, DIRECT_FILE_IOCTL, out) == 0)
		return out->magic == DIRECT_MAGIC ? 0 : -ENOTTY;
	if (errno == ENOTTY)
		*known = entry;
	return -errno;
}
