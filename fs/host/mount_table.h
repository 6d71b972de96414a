/*
 * mount_table.h: finding out from the kernel what is mounted on a path.
 *
 * These functions avoid sending requests to a FUSE daemon, which may be dead or stuck.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

struct mount_table_entry {
	char path[PATH_MAX]; /* absolute, with symlinks resolved */
	enum {
		MOUNTED_OTHER, /* another filesystem, or not a mount point at all */
		MOUNTED_FUSE,  /* no subtype: perhaps ours, mounted by a parent */
		MOUNTED_OURS,
	} kind;
	dev_t device;
	uid_t uid; /* the owner of a FUSE mount */
	gid_t gid;
	bool allow_other;
};

/* Describe the topmost mount on @path. Return: 0, or why @path cannot be reached. */
int mount_table_find(const char *path, struct mount_table_entry *out);

/* Whether the mount that @entry describes is still the topmost on its path. */
bool mount_is_still_there(const struct mount_table_entry *entry);

/*
 * Without allow_other, FUSE denies even root access to a user's mount. If we are root and that
 * applies to @entry, switch permanently to the owner's user and group.
 * Return: 0, or -1 with errno set.
 */
int mount_become_owner(const struct mount_table_entry *entry);

/*
 * Return: the device number of the FUSE mount that was just made on @path, or, unless @passed_fd is
 * -1, of the mount that a parent made with that descriptor. It is 0 if the kernel does not tell, as
 * for a passed descriptor before Linux 6.16.
 */
dev_t mount_find_device(const char *path, int passed_fd);
