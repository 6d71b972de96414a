/* open.h: opening a file, and choosing how the handle uses the kernel's page cache. */
#pragma once

#include "ns/inode/ns_state.h"

/*
 * Make a handle, which takes its own reference to @inode. @flags are those of open(2), but nothing
 * is truncated here. -ESTALE: the kernel has to look the name up again.
 */
int open_inode_locked(struct ns *ns, struct inode *inode, int flags, struct ns_file **out)
	REQUIRES(ns_lock);

/* Like ns_open(), for an inode from newest_find(). It does not matter what has replaced it since.
 */
int open_unchecked(struct ns *ns, struct inode *inode, int flags, struct ns_file **out);
