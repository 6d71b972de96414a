/*
 * passed_fd.h: enforcing file modes when a parent process has made the mount, and passed us its
 * descriptor as /dev/fd/N.
 *
 * The daemon can neither see nor change the options that the parent mounted with, and mount.fuse3's
 * drop_privileges leaves out default_permissions. However, the kernel also turns
 * default_permissions on for a filesystem that asks for POSIX ACLs in its reply to INIT. So we ask
 * for ACLs, and then report that no file has one.
 */
#pragma once

#include "ops.h"

/*
 * Wrap some of the operations in permission checks. Call this once, after @ops has been filled in.
 */
void passed_fd_enforce_modes(struct fuse_lowlevel_ops *ops);
