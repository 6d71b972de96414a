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

static _Atomic uint64_t *place_of(const struct statx *file)
{
	return &other_devices[file->stx_dev_minor % ARRAY_SIZE(other_devices)];
}

static uint64_t entry_for(const struct statx *file)
{
	return (uint64_t)(process_clock_ms() / 1000) << 32 | file->stx_dev_minor;
}

int file_info_precheck(int fd, struct statx *out)
{
	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_SIZE, out))
		return -errno;
	/* FUSE, like all filesystems without a block device, has the major number 0. */
	if (!S_ISREG(out->stx_mode) || out->stx_dev_major || *place_of(out) == entry_for(out))
		return -ENOTTY;
	return 0;
}

int file_info_query(int fd, struct direct_file_info *out)
{
	struct statx file;
	int ret = file_info_precheck(fd, &file);

	if (ret)
		return ret;
	out->magic = 0;
	if (ioctl(fd, DIRECT_FILE_IOCTL, out) == 0)
		return out->magic == DIRECT_MAGIC ? 0 : -ENOTTY;
	if (errno == ENOTTY)
		*place_of(&file) = entry_for(&file);
	return -errno;
}
