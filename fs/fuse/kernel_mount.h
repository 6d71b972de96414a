/*
 * kernel_mount.h: making and removing the kernel's mount, and diagnosing why that fails.
 *
 * Threading: mounting and unmounting redirect standard error while they run, to capture the
 *            messages of libfuse and fusermount3.
 */
#pragma once

#include <fuse_lowlevel.h>
#include <stdbool.h>

#include "base/err.h"

#define FUSE_DEVICE "/dev/fuse"
#define FUSERMOUNT "fusermount3"

/* Return: NULL on success. On failure, @err has the cause and the result is advice for the user. */
const char *kernel_mount(struct fuse_session *session, const char *mountpoint, bool allow_other,
			 struct err *err);

/*
 * Return: 0, -EBUSY if the mount is in use, or another negative errno. With @lazily, the mount is
 * detached even if it is in use, as by "umount -l".
 */
int kernel_unmount(const char *mountpoint, bool lazily, struct err *err);

/* Check that /dev/fuse can be opened. Return: as for kernel_mount(). */
const char *fuse_device_try_open(struct err *err);

bool fusermount_is_on_path(void);
