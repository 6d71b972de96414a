/* The FUSE operations on attributes: stat, access, chmod, chown, truncate, times and xattrs. */
#include <fcntl.h>
#include <unistd.h>

#include "ops.h"

static void reply_attr(struct fs_request *request, int result, const struct ns_entry *entry)
{
	if (request_claim_reply(request, result))
		fuse_reply_attr(request->req, &entry->attr, entry_param(entry).attr_timeout);
}

static void op_getattr(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *fi)
{
	REQUEST(request, req, REQUEST_QUERY, node, .handle = fi ? fi->fh : 0);
	struct ns_entry entry = { 0 };
	int ret = request_begin(&request);

	if (!ret && !fi)
		ret = ns_confirm_name_for_stat(request.ns, request.inode, request.caller);
	if (!ret) {
		ns_follow(request.ns, request.inode, fi ? open_file_of(fi) : NULL);
		ret = ns_stat(request.ns, request.inode, &entry);
	}
	ret = ns_finish_query(request.ns, request.inode, request.caller, ret, &entry);
	reply_attr(&request, ret, &entry);
}

static bool asks_to_execute(int mask, const struct ns_entry *entry)
{
	return (mask & X_OK) && S_ISREG(entry->attr.st_mode);
}

/*
 * The kernel sends an access request only if it is not enforcing file modes itself. All access is
 * then allowed, except to execute a regular file that has no execute bit.
 */
static void op_access(fuse_req_t req, fuse_ino_t node, int mask)
{
	REQUEST(request, req, REQUEST_QUERY, node);
	struct ns_entry entry;
	int ret = request_begin(&request) ?: ns_confirm_name(request.ns, request.inode) ?: ns_peek(request.ns, request.inode, &entry);

	if (!ret && asks_to_execute(mask, &entry))
		ret = ns_getattr(request.ns, request.inode, &entry);
	ret = ns_finish_query(request.ns, request.inode, request.caller, ret, &entry);
	if (!ret && asks_to_execute(mask, &entry) &&
	    !(entry.attr.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
		ret = -EACCES;
	request_reply_result(&request, ret);
}

/*
 * Handle truncate(2). Commit the change explicitly with file_commit_now(), because ns_close()
 * commits only when it closes the file's last writable handle. A handle that a program has already
 * closed may still seem open, since the kernel sends releases asynchronously.
 */
static int truncate_by_path(struct ns *ns, struct inode *inode, off_t size)
{
	struct ns_file *open;
	int ret = ns_open(ns, inode, O_RDWR, &open), closed;

	if (ret)
		return ret;
	ret = file_truncate(open->handle, size) ?: file_commit_now(open->handle);
	closed = ns_close(ns, open);
	return ret ?: closed;
}

/*
 * When an append with O_DIRECT fails, the kernel truncates the file back to the size that it has
 * cached. If we refused the append because that size was out of date, the truncation would lose
 * data, so refuse it too.
 */
static int truncate_by_handle(struct ns_file *open, off_t size)
{
	return open->outdated ? -ESTALE : file_truncate(open->handle, size);
}

/*
 * Collect the attributes that a setattr changes. The modification time that comes with a truncation
 * is ignored, because truncating sets it anyway.
 */
static struct attrs attrs_of(const struct stat *st, int to_set)
{
	struct attrs attrs = { .mode = st->st_mode & ALLPERMS,
			       .uid = st->st_uid,
			       .gid = st->st_gid,
			       .atime = st->st_atim,
			       .mtime = st->st_mtim };
	struct timespec now;

	attrs.known |= to_set & FUSE_SET_ATTR_MODE ? ATTR_MODE : 0;
	attrs.known |= to_set & FUSE_SET_ATTR_UID ? ATTR_UID : 0;
	attrs.known |= to_set & FUSE_SET_ATTR_GID ? ATTR_GID : 0;
	attrs.known |=
		(to_set & FUSE_SET_ATTR_MTIME) && !(to_set & FUSE_SET_ATTR_SIZE) ? ATTR_MTIME : 0;
	attrs.known |= to_set & FUSE_SET_ATTR_ATIME ? ATTR_ATIME : 0;
	clock_gettime(CLOCK_REALTIME, &now);
	if (to_set & FUSE_SET_ATTR_ATIME_NOW)
		attrs.atime = now;
	if (to_set & FUSE_SET_ATTR_MTIME_NOW)
		attrs.mtime = now;
	return attrs;
}

/*
 * touch(1) opens a file and then sets its times to the present. If another client has replaced the
 * object in between, the name has a new time already.
 */
static int set_attrs(const struct fs_request *request, const struct stat *st, int to_set)
{
	struct attrs wanted = attrs_of(st, to_set);
	bool is_touch = (to_set & FUSE_SET_ATTR_MTIME_NOW) && (to_set & FUSE_SET_ATTR_ATIME_NOW) &&
			wanted.known == (ATTR_MTIME | ATTR_ATIME);
	int ret = ns_setattr(request->ns, request->inode, &wanted);

	return ret == -ESTALE && is_touch && ns_is_being_written(request->inode) ? 0 : ret;
}

static void op_setattr(fuse_req_t req, fuse_ino_t node, struct stat *st, int to_set,
		       struct fuse_file_info *fi)
{
	REQUEST(request, req, REQUEST_MODIFY, node, .handle = fi ? fi->fh : 0);
	struct ns_entry entry = { 0 };
	int ret;

	if (fi && (to_set & FUSE_SET_ATTR_SIZE))
		record_writer(req, fi, 0);
	ret = request_begin(&request);
	if (!ret && (to_set & FUSE_SET_ATTR_SIZE))
		ret = fi ? truncate_by_handle(open_file_of(fi), st->st_size)
			 : truncate_by_path(request.ns, request.inode, st->st_size);
	if (!ret)
		ret = set_attrs(&request, st, to_set)
			      ?: ns_getattr(request.ns, request.inode, &entry);
	reply_attr(&request, ret, &entry);
}

/* Reply with an xattr value or list. A @buffer_size of 0 asks only for the size that is needed. */
static void reply_bytes(struct fs_request *request, int result, struct strbuf *bytes,
			size_t buffer_size)
{
	bool wanted = request_claim_reply(
		request, result
				 ?: buffer_size && bytes->len > buffer_size ? -ERANGE
									    : 0);

	if (wanted && buffer_size)
		fuse_reply_buf(request->req, bytes->data, bytes->len);
	else if (wanted)
		fuse_reply_xattr(request->req, bytes->len);
	strbuf_free(bytes);
}

static void op_getxattr(fuse_req_t req, fuse_ino_t node, const char *name, size_t buffer_size)
{
	REQUEST(request, req, REQUEST_QUERY, node);
	struct strbuf value = { 0 };
	int ret = request_begin(&request)
			  ?: ns_getxattr(request.ns, request.inode, name, request.caller, &value);

	reply_bytes(&request, ret, &value, buffer_size);
}

static void op_listxattr(fuse_req_t req, fuse_ino_t node, size_t buffer_size)
{
	REQUEST(request, req, REQUEST_QUERY, node);
	struct strbuf names = { 0 };
	int ret = request_begin(&request)
			  ?: ns_listxattr(request.ns, request.inode, request.caller, &names);

	reply_bytes(&request, ret, &names, buffer_size);
}

static void op_setxattr(fuse_req_t req, fuse_ino_t node, const char *name, const char *value,
			size_t len, int flags)
{
	REQUEST(request, req, REQUEST_MODIFY, node);
	int ret = request_begin(&request)
			  ?: ns_setxattr(request.ns, request.inode, name, value, len, flags);

	request_reply_result(&request, ret);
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
