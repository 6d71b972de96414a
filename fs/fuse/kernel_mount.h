/* kernel_mount.h: putting a FUSE session on a mount point, and what stands in the way of that. */
#pragma once

#include <fuse_lowlevel.h>

#include "host/mount_table.h"
#include "options/options.h"

#define FUSE_DEVICE "/dev/fuse"
#define FUSERMOUNT "fusermount3"

/* Refuse what cannot be mounted on. A dead mount of ours can: then @out is MOUNTED_OURS. */
int mount_point_check(const struct options *options, struct mount_table_entry *out,
		      struct err *err);

/* Clear that one. Call it last: an error is safer for programs than the empty directory beneath. */
int mount_point_clear_dead(const struct mount_table_entry *entry, struct err *err);

/* Return: NULL once it is mounted; or what to do about the failure that is then in @err. */
const char *kernel_mount(struct fuse_session *session, const char *mountpoint, bool allow_other,
			 struct err *err);

/* Return: 0, or -EBUSY or another error. @lazily, it works even while the mount is in use. */
int kernel_unmount(const char *mountpoint, bool lazily, struct err *err);

bool fusermount_is_on_path(void);
