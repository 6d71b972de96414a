/*
 * passed_fd.h: having modes enforced on a connection that a parent has mounted (/dev/fd/N).
 *
 * The daemon can neither see nor change the parent's options, and mount.fuse3's drop_privileges
 * leaves out default_permissions. But the kernel also turns that on for a filesystem that asks for
 * POSIX ACLs in its reply to INIT. So we ask for them, and say of every file that it has none.
 */
#pragma once

#include "ops.h"

/* Wrap the operations that this takes. Call it once, when @ops is otherwise complete. */
void passed_fd_enforce_modes(struct fuse_lowlevel_ops *ops);
