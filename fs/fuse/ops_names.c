/*
 * The FUSE operations on names and directories: lookup, mkdir, unlink, rename, readdir and so on.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>

#include "kernel_flags.h"
#include "ops.h"

/*
 * A bucket has no size limit, but statfs(2) must give a number. Report plenty, for programs that
 * check for space.
 */
#define CLAIMED_CAPACITY (1024 * TIB)
#define CLAIMED_BLOCK_SIZE (4 * KIB)

static void reply_entry(struct fs_request *request, int result, const struct ns_entry *entry)
{
	struct fuse_entry_param param = entry_param(entry);

	if ((!request_claim_reply(request, result) || fuse_reply_entry(request->req, &param)) &&
	    !result)
		ns_forget(request->ns, entry->inode, 1);
}

static void op_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	REQUEST(request, req, REQUEST_QUERY, parent, .name = name);
	struct ns_entry entry = { 0 };
	int ret = request_begin(&request) ?: ns_lookup(request.ns, request.inode, name, &entry);

	reply_entry(&request, ret, &entry);
}

static void op_forget(fuse_req_t req, fuse_ino_t node, uint64_t lookups)
{
	struct mount *mount = mount_of(req);

	ns_forget(mount->ns, inode_at(mount->ns, node), lookups);
	fuse_reply_none(req);
}

static void op_mkdir(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode)
{
	REQUEST(request, req, REQUEST_MODIFY, parent, .name = name);
	struct ns_creator maker = maker_of(req, mode);
	struct ns_entry entry = { 0 };
	int ret = request_begin(&request)
			  ?: ns_mkdir(request.ns, request.inode, name, &maker, &entry);

	reply_entry(&request, ret, &entry);
}

static void op_unlink(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	REQUEST(request, req, REQUEST_MODIFY, parent, .name = name);

	request_reply_result(&request,
			     request_begin(&request) ?: ns_unlink(request.ns, request.inode, name));
}

static void op_rmdir(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	REQUEST(request, req, REQUEST_MODIFY, parent, .name = name);

	request_reply_result(&request,
			     request_begin(&request) ?: ns_rmdir(request.ns, request.inode, name));
}

static void make_file_or_symlink(fuse_req_t req, fuse_ino_t parent, const char *name,
				 const char *target, mode_t mode)
{
	REQUEST(request, req, REQUEST_MODIFY, parent, .name = name);
	struct ns_creator maker = maker_of(req, mode);
	struct ns_entry entry = { 0 };
	int ret = request_begin(&request)
			  ?: ns_make(request.ns, request.inode, name, target, &maker, &entry);

	reply_entry(&request, ret, &entry);
}

static void op_mknod(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode, dev_t rdev)
{
	if (S_ISREG(mode))
		make_file_or_symlink(req, parent, name, NULL, mode);
	else
		reply_error(req, EPERM);
}

static void op_link(fuse_req_t req, fuse_ino_t node, fuse_ino_t parent, const char *name)
{
	reply_error(req, EPERM);
}

static void op_symlink(fuse_req_t req, const char *target, fuse_ino_t parent, const char *name)
{
	make_file_or_symlink(req, parent, name, target, ACCESSPERMS);
}

static void op_readlink(fuse_req_t req, fuse_ino_t node)
{
	REQUEST(request, req, REQUEST_QUERY, node);
	char target[PATH_MAX];

	if (request_claim_reply(&request,
				request_begin(&request)
					?: ns_readlink(request.ns, request.inode, target)))
		fuse_reply_readlink(req, target);
}

static void op_rename(fuse_req_t req, fuse_ino_t parent, const char *name, fuse_ino_t new_parent,
		      const char *new_name, unsigned flags)
{
	REQUEST(request, req, REQUEST_MODIFY, parent, .name = name, .to_node = new_parent,
		.to_name = new_name);
	int ret = request_begin(&request);

	if (!ret && (flags & ~RENAME_NOREPLACE))
		ret = -EINVAL;
	request_reply_result(&request, ret
					       ?: ns_rename(request.ns, request.inode, name,
							    request.to_inode, new_name, !flags));
}

static void op_opendir(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *fi)
{
	struct ns *ns = mount_of(req)->ns;
	struct ns_dir *handle;
	int ret = ns_opendir(ns, inode_at(ns, node), &handle);

	if (ret) {
		reply_error(req, -ret);
		return;
	}
	fi->fh = (uintptr_t)handle;
	if (fuse_reply_open(req, fi))
		ns_closedir(ns, handle);
}

static void close_dir(struct ns *ns, uint64_t handle)
{
	ns_closedir(ns, (struct ns_dir *)(uintptr_t)handle);
}

static void op_releasedir(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *fi)
{
	request_tracker_close_handle(mount_of(req), fi->fh, close_dir);
	fuse_reply_err(req, 0);
}

/*
 * Fill the reply with the entries that have already been fetched, and wait for the store only if
 * there are none. READDIRPLUS is not implemented: an S3 listing has no modes or owners to put in
 * it, and the kernel would keep an inode for every name.
 */
static void op_readdir(fuse_req_t req, fuse_ino_t node, size_t size, off_t off,
		       struct fuse_file_info *fi)
{
	REQUEST(request, req, REQUEST_READDIR, node, .handle = fi->fh);
	struct ns_dir *handle = (struct ns_dir *)(uintptr_t)fi->fh;
	char *out = malloc(size);
	int ret = request_begin(&request) ?: out ? 0 : -ENOMEM;
	uint64_t position = off;
	size_t used = 0;

	while (!ret) {
		struct ns_dirent dirent;
		size_t len;

		ret = ns_readdir(request.ns, handle, &position, !used, &dirent);
		if (ret)
			break;
		/*
		 * Pass NULL for the request. fuse_add_direntry() does not use it, and the watcher
		 * thread may have freed it (see killable_request.h).
		 */
		len = fuse_add_direntry(
			NULL, out + used, size - used, dirent.name,
			&(struct stat){ .st_ino = dirent.number, .st_mode = dirent.type },
			position);
		if (len > size - used)
			break;
		used += len;
	}
	if (request_claim_reply(&request, used || ret == -ENOENT ? 0 : ret))
		fuse_reply_buf(req, out, used);
	free(out);
}

/* This operation also receives syncfs(2); see kernel_flags.h. */
static void op_fsyncdir(fuse_req_t req, fuse_ino_t node, int datasync, struct fuse_file_info *fi)
{
	REQUEST(request, req, REQUEST_SYNC, node);
	int ret = request_begin(&request);

	if (!ret && fi->fh == SYNCFS_HANDLE)
		ret = ns_sync(request.ns, request.inode, NS_SYNC_OPEN_TOO);
	else if (!ret)
		ret = ns_sync_dir(request.ns, request.inode);
	request_reply_result(&request, ret);
}

static void op_statfs(fuse_req_t req, fuse_ino_t node)
{
	uint64_t blocks = CLAIMED_CAPACITY / CLAIMED_BLOCK_SIZE;
	struct statvfs st = {
		.f_bsize = CLAIMED_BLOCK_SIZE,
		.f_frsize = CLAIMED_BLOCK_SIZE,
		.f_blocks = blocks,
		.f_bfree = blocks,
		.f_bavail = blocks,
		.f_files = blocks,
		.f_ffree = blocks,
		.f_namemax = NAME_MAX,
	};

	fuse_reply_statfs(req, &st);
}

void ops_add_names(struct fuse_lowlevel_ops *ops)
{
	ops->lookup = op_lookup;
	ops->forget = op_forget;
	ops->mkdir = op_mkdir;
	ops->unlink = op_unlink;
	ops->rmdir = op_rmdir;
	ops->mknod = op_mknod;
	ops->link = op_link;
	ops->symlink = op_symlink;
	ops->readlink = op_readlink;
	ops->rename = op_rename;
	ops->opendir = op_opendir;
	ops->releasedir = op_releasedir;
	ops->readdir = op_readdir;
	ops->fsyncdir = op_fsyncdir;
	ops->statfs = op_statfs;
}
