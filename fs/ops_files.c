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
	struct ns_maker maker = maker_of(req, mode);
	struct fuse_entry_param param;
	struct ns_entry entry;
	struct ns_file *open;
	int ret = ns_open_new(ns, inode_of(req, parent), name, fi->flags, &maker, &entry, &open);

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
	ns_peek(ns_of(req), inode_of(req, node), &now);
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
}
