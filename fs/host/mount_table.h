/* mount_table.h: what the kernel says is mounted where. Nothing here asks a daemon, which may be
 * dead.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

struct mount_table_entry {
	char path[PATH_MAX]; /* absolute, and through no symlink */
	enum {
		MOUNTED_OTHER, /* or nothing */
		MOUNTED_FUSE,  /* with no subtype, as a parent that passes /dev/fd/N may leave it */
		MOUNTED_OURS,
	} kind;
	dev_t device;
	uid_t uid; /* of its owner, if it is FUSE */
	gid_t gid;
	bool allow_other;
};

/* Describe the topmost mount on @path. Return: 0, or why @path cannot be reached. */
int mount_table_find(const char *path, struct mount_table_entry *out);

/* Whether the mount that @entry describes is still the topmost on its path. */
bool mount_is_still_there(const struct mount_table_entry *entry);

/*
 * FUSE shuts even root out of a user's mount. If that is so here, become its owner for good.
 * Return: 0, or -1 with errno set.
 */
int mount_become_owner(const struct mount_table_entry *entry);

/*
 * The device of the FUSE mount that has just been made on @path; or by a parent, if @passed_fd is
 * not -1. Return: 0 if the kernel will not say, as for the latter before Linux 6.16.
 */
dev_t mount_find_device(const char *path, int passed_fd);
