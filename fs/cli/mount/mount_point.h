/* mount_point.h: checking that a mount point can be used, and clearing a dead mount from it. */
#pragma once

#include "host/mount_table.h"
#include "options/options.h"

/*
 * Fail, with advice, if the mount point or /dev/fuse cannot be used. An s3rdmafs mount whose daemon
 * has died is not a failure: @out->kind is then MOUNTED_OURS.
 */
int mount_point_check(const struct options *options, struct mount_table_entry *out,
		      struct err *err);

/*
 * Unmount the dead mount that mount_point_check() found, if any. Call this just before mounting.
 * Until then, programs are safer getting errors from the dead mount than reading and writing the
 * empty directory beneath it.
 */
int mount_point_clear_dead(const struct mount_table_entry *entry, struct err *err);
