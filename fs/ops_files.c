/* The operations on the contents of files. */
#include <fcntl.h>

#include "ops.h"

static void describe_open(struct fuse_file_info *fi, struct ns_file *open)
{
	fi->fh = (uintptr_t)open;
	fi->direct_io = open->bypass_page_cache;
	fi->keep_cache = open->page_cache_valid;
}

static void op_open(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *fi)
{
	struct ns *ns = ns_of(req);
	struct ns_file *open;
	int ret = ns_open(ns, inode_of(req, node), fi->flags, &open);

	if (ret) {
		fuse_reply_err(req, -ret);
		return;
	}
	describe_open(fi, open);
	if (fuse_reply_open(req, fi))
		ns_close(ns, open);
}

static void op_create(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode,
		      struct fuse_file_info *fi)
{
	struct ns *ns = ns_of(req);
	struct fuse_entry_param param;
	struct ns_entry entry;
	struct ns_file *open;
	int ret = ns_open_new(ns, inode_of(req, parent), name, fi->flags, &entry, &open);

	if (ret) {
		fuse_reply_err(req, -ret);
		return;
	}
	describe_open(fi, open);
	param = entry_param(&entry);
	if (fuse_reply_create(req, &param, fi)) {
		ns_close(ns, open);
		ns_forget(ns, entry.inode, 1);
	}
}

/* The kernel copies straight from the extents that the store wrote to. */
static void op_read(fuse_req_t req, fuse_ino_t node, size_t size, off_t off,
		    struct fuse_file_info *fi)
{
	struct file_view view;
	int ret = file_read(open_of(fi)->handle, off, size, &view);

	if (ret) {
		fuse_reply_err(req, -ret);
		return;
	}
	fuse_reply_iov(req, view.pieces, view.count);
	file_view_release(&view);
}

static void op_write(fuse_req_t req, fuse_ino_t node, const char *data, size_t size, off_t off,
		     struct fuse_file_info *fi)
{
	struct file_handle *handle = open_of(fi)->handle;
	ssize_t ret = fi->writepage ? file_write_back(handle, off, data, size)
				    : file_write(handle, off, data, size);

	if (ret < 0)
		fuse_reply_err(req, -ret);
	else
		fuse_reply_write(req, fi->writepage ? size : (size_t)ret);
}

/* A bucket sets no room aside, so only the size and the bytes can change. */
static int allocate(struct file_handle *handle, int mode, uint64_t off, uint64_t len,
		    uint64_t old_size)
{
	int action = mode & ~FALLOC_FL_KEEP_SIZE, ret;

	if (action && action != FALLOC_FL_PUNCH_HOLE && action != FALLOC_FL_ZERO_RANGE)
		return -EOPNOTSUPP;
	/* This comes first so that -EFBIG leaves the file as it was. What it adds is zero. */
	ret = file_extend(handle, mode & FALLOC_FL_KEEP_SIZE ? 0 : off + len);
	if (ret || !action || off >= old_size)
		return ret;
	return file_zero(handle, off, MIN(len, old_size - off));
}

static void op_fallocate(fuse_req_t req, fuse_ino_t node, int mode, off_t off, off_t len,
			 struct fuse_file_info *fi)
{
	struct ns_entry now;

	/* Its only error is that of a failed upload, which the handle knows by its true name. */
	ns_getattr(ns_of(req), inode_of(req, node), &now);
	fuse_reply_err(req, -allocate(open_of(fi)->handle, mode, off, len, now.attr.st_size));
}

static void op_flush(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *fi)
{
	fuse_reply_err(req, -file_flush(open_of(fi)->handle));
}

static void op_fsync(fuse_req_t req, fuse_ino_t node, int datasync, struct fuse_file_info *fi)
{
	fuse_reply_err(req, -file_sync(open_of(fi)->handle));
}

static void op_release(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *fi)
{
	fuse_reply_err(req, -ns_close(ns_of(req), open_of(fi)));
}

/* Modes, owners and chosen times are not stored, so only asking for no change can succeed. */
static bool needs_stored_attrs(const struct stat *now, const struct stat *wanted, int which)
{
	/* A truncation comes with a new time, which it sets by itself. */
	bool sets_time = (which & FUSE_SET_ATTR_MTIME) && !(which & FUSE_SET_ATTR_SIZE);

	return ((which & FUSE_SET_ATTR_MODE) && (wanted->st_mode ^ now->st_mode) & ALLPERMS) ||
	       ((which & FUSE_SET_ATTR_UID) && wanted->st_uid != now->st_uid) ||
	       ((which & FUSE_SET_ATTR_GID) && wanted->st_gid != now->st_gid) ||
	       (sets_time && (!(which & FUSE_SET_ATTR_MTIME_NOW) || S_ISDIR(now->st_mode)));
}

/* Our close may not be the last: the kernel tells of an earlier one in its own time. */
static int truncate_and_store(struct file_handle *handle, off_t size)
{
	int ret = file_truncate(handle, size);

	return ret ? ret : file_sync(handle);
}

/* Truncate to *@size, or touch if it is NULL. A touch is committed if nobody else is writing. */
static int change_by_path(struct ns *ns, struct inode *inode, const off_t *size)
{
	struct ns_file *open;
	int ret = ns_open(ns, inode, O_RDWR, &open), closed;

	if (ret)
		return ret;
	ret = size ? truncate_and_store(open->handle, *size) : file_touch(open->handle);
	closed = ns_close(ns, open);
	return ret ? ret : closed;
}

static int set_attrs(struct mount *mount, struct inode *inode, const struct stat *wanted, int which,
		     struct fuse_file_info *fi)
{
	bool attrs = mount->options->attrs;
	struct ns_entry now;
	int ret = ns_getattr(mount->ns, inode, &now);

	if (ret)
		return ret;
	if (attrs && needs_stored_attrs(&now.attr, wanted, which))
		return -EOPNOTSUPP;
	if ((which & FUSE_SET_ATTR_SIZE) && fi)
		return file_truncate(open_of(fi)->handle, wanted->st_size);
	if (which & FUSE_SET_ATTR_SIZE)
		return change_by_path(mount->ns, inode, &wanted->st_size);
	if (attrs && (which & FUSE_SET_ATTR_MTIME_NOW))
		return change_by_path(mount->ns, inode, NULL);
	return 0;
}

static void op_setattr(fuse_req_t req, fuse_ino_t node, struct stat *wanted, int which,
		       struct fuse_file_info *fi)
{
	struct inode *inode = inode_of(req, node);
	int ret = set_attrs(mount_of(req), inode, wanted, which, fi);

	if (ret)
		fuse_reply_err(req, -ret);
	else
		reply_attr(req, inode);
}

void ops_add_files(struct fuse_lowlevel_ops *ops)
{
	ops->open = op_open;
	ops->create = op_create;
	ops->read = op_read;
	ops->write = op_write;
	ops->fallocate = op_fallocate;
	ops->flush = op_flush;
	ops->fsync = op_fsync;
	ops->release = op_release;
	ops->setattr = op_setattr;
}
