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
		MOUNTED_FUSE,  /* plain "fuse" type: may be ours, mounted for /dev/fd/N */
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
 * FUSE keeps even root out of a user's mount that lacks allow_other. If we are root and @entry is
 * such a mount, switch permanently to its owner's user and group.
 * Return: 0, or -1 with errno set.
 */
int mount_become_owner(const struct mount_table_entry *entry);

/*
 * Find the device number of the FUSE mount that was just made on @path. If @passed_fd is not -1,
 * find instead that of the mount which a parent process made with that descriptor.
 * Return: the number, or 0 if the kernel does not report it, as for @passed_fd before Linux 6.16.
 */
dev_t mount_find_device(const char *path, int passed_fd);
