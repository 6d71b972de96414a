/*
 * The FUSE operations on names and directories: lookup, mkdir, unlink, rename, readdir and so on.
 */
#include <limits.h>
#include <linux/fuse.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>

#include "kernel_flags.h"
#include "ops.h"

/*
 * A bucket has no size limit, but statfs(2) must give a number. Report plenty, for programs that
 * check for space.
 */
#define CLAIMED_CAPACITY (1024 * TIB)
#define CLAIMED_BLOCK_SIZE (4 * KIB)

/* For this long after it has looked a file up, a thread is expected to look up those it lists. */
#define ATTRIBUTES_WANTED_FOR SEC

/*
 * A reply to READDIRPLUS that has no attributes is kept this short. If the program goes on to look
 * its entries up, the next reply has them. Otherwise the kernel changes to READDIR.
 */
#define BARE_PLUS_REPLY_MAX (4 * KIB)

/*
 * The kernel sends READDIRPLUS at the start of every directory, whether or not the program will
 * look at the entries. Each entry that comes with attributes costs an inode, both there and here.
 * So only a thread like that of "ls -l" or du gets them, and not one that wants just the names.
 */
static bool wants_attributes(fuse_req_t req)
{
	const struct mount *mount = mount_of(req);

	return mount->last_file_lookup.thread == fuse_req_ctx(req)->pid &&
	       clock_now() - mount->last_file_lookup.at < ATTRIBUTES_WANTED_FOR;
}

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
	int ret = request_begin(&request)
			  ?: ns_lookup_for(request.ns, request.inode, name, request.caller, &entry);

	if (!ret && !S_ISDIR(entry.attr.st_mode)) {
		request.mount->last_file_lookup.thread = request.caller;
		request.mount->last_file_lookup.at = clock_now();
	}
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

static void make_node(fuse_req_t req, fuse_ino_t parent, const char *name, const char *target,
		      struct ns_creator maker)
{
	REQUEST(request, req, REQUEST_MODIFY, parent, .name = name);
	struct ns_entry entry = { 0 };
	int ret = request_begin(&request)
			  ?: ns_make(request.ns, request.inode, name, target, &maker, &entry);

	reply_entry(&request, ret, &entry);
}

static void op_mknod(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode, dev_t rdev)
{
	struct ns_creator maker = maker_of(req, mode);

	maker.device = rdev;
	make_node(req, parent, name, NULL, maker);
}

static void op_link(fuse_req_t req, fuse_ino_t node, fuse_ino_t parent, const char *name)
{
	REQUEST(request, req, REQUEST_MODIFY, parent, .name = name, .to_node = node);
	struct ns_entry entry = { 0 };
	int ret = request_begin(&request)
			  ?: ns_link(request.ns, request.to_inode, request.inode, name,
				     request.caller, &entry);

	reply_entry(&request, ret, &entry);
}

static void op_symlink(fuse_req_t req, const char *target, fuse_ino_t parent, const char *name)
{
	make_node(req, parent, name, target, maker_of(req, ACCESSPERMS));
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
	int ret = ns_opendir(ns, inode_at(ns, node), fuse_req_ctx(req)->pid, &handle);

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

/* The reply to a READDIR or a READDIRPLUS, while it is being filled. */
struct dir_reply {
	char *data;
	size_t size, used;
	bool plus;
	bool has_names; /* other than "." and ".." */

	/* The inodes that the reply gives to the kernel. NULL if it is to give none. */
	struct inode **inodes;
	size_t count;
};

/*
 * Return: false if the entry does not fit. libfuse gets NULL for the request. It does not use that,
 * and the watcher thread may have freed it (see killable_request.h).
 */
static bool add_entry(const struct fs_request *request, struct dir_reply *reply,
		      const struct ns_dirent *dirent, uint64_t next)
{
	struct fuse_entry_param param = { .attr = { .st_ino = dirent->number,
						    .st_mode = dirent->type } };
	size_t room = reply->size - reply->used;
	char *at = reply->data + reply->used;
	struct ns_entry entry;
	size_t len;

	len = reply->plus ? fuse_add_direntry_plus(NULL, at, room, dirent->name, &param, next)
			  : fuse_add_direntry(NULL, at, room, dirent->name, &param.attr, next);
	if (len > room)
		return false;
	if (reply->inodes && dirent->type != S_IFDIR &&
	    ns_lookup_listed(request->ns, request->inode, dirent->name, &entry)) {
		reply->inodes[reply->count++] = entry.inode;
		param = entry_param(&entry);
		fuse_add_direntry_plus(NULL, at, room, dirent->name, &param, next);
	}
	reply->used += len;
	reply->has_names |= strcmp(dirent->name, ".") != 0 && strcmp(dirent->name, "..") != 0;
	return true;
}

/* Reply with the names that have already been fetched, and wait only if there are none. */
static void read_directory(fuse_req_t req, fuse_ino_t node, size_t size, uint64_t position,
			   const struct fuse_file_info *fi, bool plus)
{
	REQUEST(request, req, REQUEST_READDIR, node, .handle = fi->fh);
	struct ns_dir *handle = (struct ns_dir *)(uintptr_t)fi->fh;
	struct dir_reply reply = { .data = malloc(size), .size = size, .plus = plus };
	struct ns_dirent dirent;
	int ret;

	if (plus && wants_attributes(req))
		reply.inodes =
			calloc(size / sizeof(struct fuse_direntplus), sizeof(struct inode *));
	else if (plus)
		reply.size = MIN(size, BARE_PLUS_REPLY_MAX);
	ret = request_begin(&request) ?: reply.data ? 0 : -ENOMEM;
	while (!ret) {
		ret = ns_readdir(request.ns, handle, &position, !reply.has_names, &dirent);
		if (!ret && !add_entry(&request, &reply, &dirent, position))
			break;
	}
	if (!request_claim_reply(&request, reply.has_names || ret == -ENOENT ? 0 : ret) ||
	    fuse_reply_buf(req, reply.data, reply.used))
		while (reply.count)
			ns_forget(request.ns, reply.inodes[--reply.count], 1);
	free(reply.inodes);
	free(reply.data);
}

static void op_readdir(fuse_req_t req, fuse_ino_t node, size_t size, off_t off,
		       struct fuse_file_info *fi)
{
	read_directory(req, node, size, off, fi, false);
}

static void op_readdirplus(fuse_req_t req, fuse_ino_t node, size_t size, off_t off,
			   struct fuse_file_info *fi)
{
	read_directory(req, node, size, off, fi, true);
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
	ops->readdirplus = op_readdirplus;
	ops->fsyncdir = op_fsyncdir;
	ops->statfs = op_statfs;
}
