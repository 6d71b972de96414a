/* The operations on attributes, extended ones too. */
#include <fcntl.h>
#include <unistd.h>

#include "ops.h"

static void op_getattr(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *fi)
{
	struct ns_entry entry;
	int ret = ns_getattr(ns_of(req), inode_of(req, node), &entry);

	if (ret)
		fuse_reply_err(req, -ret);
	else
		fuse_reply_attr(req, &entry.attr, entry_param(&entry).attr_timeout);
}

/* It comes only where the kernel enforces no modes, and then only running a file can be refused. */
static void op_access(fuse_req_t req, fuse_ino_t node, int mask)
{
	struct ns_entry entry;
	int ret = ns_peek(ns_of(req), inode_of(req, node), &entry);

	if (!ret && (mask & X_OK) && S_ISREG(entry.attr.st_mode)) {
		ret = ns_getattr(ns_of(req), inode_of(req, node), &entry);
		if (!ret && !(entry.attr.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
			ret = -EACCES;
	}
	fuse_reply_err(req, -ret);
}

/* It is stored before our close, which may not be the last: the kernel tells of those in its own
 * time. */
static int truncate_by_path(struct ns *ns, struct inode *inode, off_t size)
{
	struct ns_file *open;
	int ret = ns_open(ns, inode, O_RDWR, &open), closed;

	if (ret)
		return ret;
	ret = file_truncate(open->handle, size) ?: file_sync(open->handle);
	closed = ns_close(ns, open);
	return ret ?: closed;
}

/* A truncation comes with a new time, which it sets by itself. The access time is not kept. */
static struct attrs attrs_of(const struct stat *st, int which)
{
	struct attrs attrs = { .mode = st->st_mode & ALLPERMS,
			       .uid = st->st_uid,
			       .gid = st->st_gid,
			       .mtime = st->st_mtim };

	attrs.known |= which & FUSE_SET_ATTR_MODE ? ATTR_MODE : 0;
	attrs.known |= which & FUSE_SET_ATTR_UID ? ATTR_UID : 0;
	attrs.known |= which & FUSE_SET_ATTR_GID ? ATTR_GID : 0;
	attrs.known |=
		(which & FUSE_SET_ATTR_MTIME) && !(which & FUSE_SET_ATTR_SIZE) ? ATTR_MTIME : 0;
	if (which & FUSE_SET_ATTR_MTIME_NOW)
		clock_gettime(CLOCK_REALTIME, &attrs.mtime);
	return attrs;
}

static void op_setattr(fuse_req_t req, fuse_ino_t node, struct stat *st, int which,
		       struct fuse_file_info *fi)
{
	struct inode *inode = inode_of(req, node);
	struct attrs wanted = attrs_of(st, which);
	int ret = 0;

	if (which & FUSE_SET_ATTR_SIZE)
		ret = fi ? file_truncate(open_of(fi)->handle, st->st_size)
			 : truncate_by_path(ns_of(req), inode, st->st_size);
	if (!ret)
		ret = ns_setattr(ns_of(req), inode, &wanted);
	if (ret)
		fuse_reply_err(req, -ret);
	else
		op_getattr(req, node, fi);
}

/* With no @room, the caller asks how much it needs. */
static void reply_bytes(fuse_req_t req, int result, struct strbuf *bytes, size_t room)
{
	if (result || (room && bytes->len > room))
		fuse_reply_err(req, result ? -result : ERANGE);
	else if (room)
		fuse_reply_buf(req, bytes->data, bytes->len);
	else
		fuse_reply_xattr(req, bytes->len);
	strbuf_free(bytes);
}

static void op_getxattr(fuse_req_t req, fuse_ino_t node, const char *name, size_t room)
{
	struct strbuf value = { 0 };

	reply_bytes(req, ns_getxattr(ns_of(req), inode_of(req, node), name, &value), &value, room);
}

static void op_listxattr(fuse_req_t req, fuse_ino_t node, size_t room)
{
	struct strbuf names = { 0 };

	reply_bytes(req, ns_listxattr(ns_of(req), inode_of(req, node), &names), &names, room);
}

static void op_setxattr(fuse_req_t req, fuse_ino_t node, const char *name, const char *value,
			size_t len, int flags)
{
	fuse_reply_err(req, -ns_setxattr(ns_of(req), inode_of(req, node), name, value, len, flags));
}

static void op_removexattr(fuse_req_t req, fuse_ino_t node, const char *name)
{
	op_setxattr(req, node, name, NULL, 0, 0);
}

void ops_add_attrs(struct fuse_lowlevel_ops *ops)
{
	ops->getattr = op_getattr;
	ops->access = op_access;
	ops->setattr = op_setattr;
	ops->getxattr = op_getxattr;
	ops->listxattr = op_listxattr;
	ops->setxattr = op_setxattr;
	ops->removexattr = op_removexattr;
}
