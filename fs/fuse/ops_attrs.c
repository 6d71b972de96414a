/* The operations on attributes, extended ones too. */
#include <fcntl.h>
#include <unistd.h>

#include "ops.h"

static void reply_attr(struct call *call, int result)
{
	struct ns_entry entry;

	if (call_answer(call, result ?: ns_getattr(call->ns, call->inode, &entry)))
		fuse_reply_attr(call->req, &entry.attr, entry_param(&entry).attr_timeout);
}

static void op_getattr(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *fi)
{
	CALL(call, req, CALL_ASKS, node);

	reply_attr(&call, call_begin(&call));
}

/* It comes only where the kernel enforces no modes, and then only running a file can be refused. */
static void op_access(fuse_req_t req, fuse_ino_t node, int mask)
{
	CALL(call, req, CALL_ASKS, node);
	struct ns_entry entry;
	int ret = call_begin(&call) ?: ns_peek(call.ns, call.inode, &entry);

	if (!ret && (mask & X_OK) && S_ISREG(entry.attr.st_mode)) {
		ret = ns_getattr(call.ns, call.inode, &entry);
		if (!ret && !(entry.attr.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
			ret = -EACCES;
	}
	call_finish(&call, ret);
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

/* The kernel undoes a direct append that has failed, by truncating to the size that it believes. */
static int truncate_by_handle(struct ns_file *open, off_t size)
{
	return open->outdated ? -ESTALE : file_truncate(open->handle, size);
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
	CALL(call, req, CALL_CHANGES, node, .handle = fi ? fi->fh : 0);
	struct attrs wanted = attrs_of(st, which);
	int ret;

	if (fi && (which & FUSE_SET_ATTR_SIZE))
		note_writer(req, fi, 0);
	ret = call_begin(&call);
	if (!ret && (which & FUSE_SET_ATTR_SIZE))
		ret = fi ? truncate_by_handle(open_of(fi), st->st_size)
			 : truncate_by_path(call.ns, call.inode, st->st_size);
	reply_attr(&call, ret ?: ns_setattr(call.ns, call.inode, &wanted));
}

/* With no @room, the caller asks how much it needs. */
static void reply_bytes(struct call *call, int result, struct strbuf *bytes, size_t room)
{
	bool wanted = call_answer(call, result ?: room && bytes->len > room ? -ERANGE : 0);

	if (wanted && room)
		fuse_reply_buf(call->req, bytes->data, bytes->len);
	else if (wanted)
		fuse_reply_xattr(call->req, bytes->len);
	strbuf_free(bytes);
}

static void op_getxattr(fuse_req_t req, fuse_ino_t node, const char *name, size_t room)
{
	CALL(call, req, CALL_ASKS, node);
	struct strbuf value = { 0 };
	int ret = call_begin(&call) ?: ns_getxattr(call.ns, call.inode, name, &value);

	reply_bytes(&call, ret, &value, room);
}

static void op_listxattr(fuse_req_t req, fuse_ino_t node, size_t room)
{
	CALL(call, req, CALL_ASKS, node);
	struct strbuf names = { 0 };
	int ret = call_begin(&call) ?: ns_listxattr(call.ns, call.inode, &names);

	reply_bytes(&call, ret, &names, room);
}

static void op_setxattr(fuse_req_t req, fuse_ino_t node, const char *name, const char *value,
			size_t len, int flags)
{
	CALL(call, req, CALL_CHANGES, node);
	int ret = call_begin(&call) ?: ns_setxattr(call.ns, call.inode, name, value, len, flags);

	call_finish(&call, ret);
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
