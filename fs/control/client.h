/*
 * client.h: how the commands send ioctls to the daemon of a running mount.
 *
 * @path is used in error messages. These errors are common to all the functions:
 *   -ENOTTY:   the path is not on an s3rdmafs mount.
 *   -ENOTCONN: the mount's daemon has died.
 */
#pragma once

#include "base/err.h"
#include "host/mount_table.h"
#include "status_json.h"

/*
 * Open @path for the functions below. FUSE denies root access to a user's mount that lacks
 * allow_other. If we are root and @path is the mount point of such a mount, this process
 * permanently switches to that user.
 * Return: a file descriptor, or a negative errno.
 */
int control_open(const char *path, struct err *err);

/* Send one of the ioctls of ioctl.h to the mount that @fd is open on. */
int control_ioctl(int fd, const char *path, unsigned long request, void *data, struct err *err);

/* Get the status report of the mount that @fd is open on. The caller releases *@out. */
int control_fetch_status(int fd, const char *path, json_t **out, struct err *err);

/*
 * Get the status report through a child process. The child can switch to the user who owns the
 * mount without affecting the caller. If the daemon is frozen, the child is left behind and this
 * returns -ETIME. This forks, so call it before any thread starts.
 */
int control_fetch_status_as_owner(const struct mount_table_entry *entry, json_t **out,
				  struct err *err);

/* The same for any @request that is answered in JSON. Only TOP_IOCTL has @args. */
int control_query_as_owner(const struct mount_table_entry *entry, unsigned long request,
			   const struct top_args *args, json_t **out, struct err *err);
