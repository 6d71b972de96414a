/* ops.h: the FUSE operations. Each turns a request into one call on the namespace or a file. */
#pragma once

#include <fuse_lowlevel.h>

#include "mount.h"

/* Each file fills in its own operations. */
void ops_add_names(struct fuse_lowlevel_ops *ops);
void ops_add_attrs(struct fuse_lowlevel_ops *ops);
void ops_add_files(struct fuse_lowlevel_ops *ops);
void ops_add_ioctls(struct fuse_lowlevel_ops *ops);

static inline struct mount *mount_of(fuse_req_t req)
{
	return fuse_req_userdata(req);
}

static inline struct ns *ns_of(fuse_req_t req)
{
	return mount_of(req)->ns;
}

/* The kernel's name for an inode is its address. st_ino is another matter. */
static inline struct inode *inode_of(fuse_req_t req, fuse_ino_t node)
{
	return node == FUSE_ROOT_ID ? ns_root(ns_of(req)) : (struct inode *)(uintptr_t)node;
}

static inline struct ns_file *open_of(const struct fuse_file_info *fi)
{
	return (struct ns_file *)(uintptr_t)fi->fh;
}

/* The kernel has applied the umask. */
static inline struct ns_maker maker_of(fuse_req_t req, mode_t mode)
{
	return (struct ns_maker){ fuse_req_ctx(req)->uid, fuse_req_ctx(req)->gid, mode };
}

struct fuse_entry_param entry_param(const struct ns_entry *entry);
