/* The FUSE operations on the contents of files: open, write, copy, fallocate, fsync and close. */
#include <fcntl.h>
#include <unistd.h>

#include "kernel_flags.h"
#include "ops.h"
#include "page_cache.h"
#include "passthrough.h"

static void describe_open(const struct fs_request *request, struct fuse_file_info *fi,
			  struct ns_file *open)
{
	if (open->access & FILE_WRITE)
		close_rule_record_open(&open->users, request->caller, fi->flags & O_TRUNC);
	open->synchronous = fi->flags & O_DSYNC;
	fi->fh = (uintptr_t)open;
	fi->direct_io = open->bypass_page_cache;
	fi->keep_cache = open->page_cache_valid;
#if FUSE_VERSION >= FUSE_MAKE_VERSION(3, 11)
	/*
	 * Ask for no flush when a read-only handle is closed. Such a flush has nothing to do, yet
	 * it would wait for a free thread in the daemon, and in the kernel it would queue behind
	 * any writer that is stuck.
	 */
	fi->noflush = !(open->access & FILE_WRITE);
#endif
}

/* Return: the backing id for the reply, 0 if there is none, or a negative errno. */
static int open_file(const struct fs_request *request, struct fuse_file_info *fi)
{
	struct ns_opener opener = { request->caller, page_cache_has, request->mount->session };
	struct ns_file *open;
	int ret = ns_open_for(request->ns, request->inode, fi->flags, &opener, &open);

	if (ret)
		return ret;
	ret = passthrough_open(request->mount->passthrough, request->inode, open, fi->flags);
	if (ret < 0) {
		if (ret == -ESTALE)
			ns_retire(request->ns, request->inode);
		ns_close(request->ns, open);
		return ret;
	}
	ns_show_growth(request->ns, request->inode);
	describe_open(request, fi, open);
	/* Along with a backing file, this flag makes the kernel send read(2) to us all the same. */
	if (ret && !open->passthrough)
		fi->direct_io = true;
	return ret;
}

static void op_open(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *fi)
{
	REQUEST(request, req, fi->flags & (O_ACCMODE | O_TRUNC) ? REQUEST_MODIFY : REQUEST_QUERY,
		node);
	int ret = request_begin(&request);

	/*
	 * If we waited for an abandoned request (one whose caller was killed), the size that the
	 * kernel has cached may be wrong. ESTALE makes the kernel look the name up again, which
	 * refreshes the size, and retry the open.
	 */
	if (!ret)
		ret = request.waited ? -ESTALE : open_file(&request, fi);
	if ((request_claim_reply(&request, MIN(ret, 0)) &&
	     !kernel_flags_reply_open(req, fi, ret)) ||
	    ret < 0)
		return;
	/* The program never got the handle, so its O_TRUNC must not empty the stored object. */
	if (fi->flags & O_TRUNC)
		file_writer_killed(open_file_of(fi)->handle);
	passthrough_release(request.mount->passthrough, request.inode, open_file_of(fi));
	ns_close(request.ns, open_file_of(fi));
}

/* This operation also receives O_TMPFILE, for which @name means nothing; see kernel_flags.h. */
static void op_create(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode,
		      struct fuse_file_info *fi)
{
	bool unnamed = (fi->flags & O_TMPFILE) == O_TMPFILE;
	REQUEST(request, req, REQUEST_MODIFY, parent, .name = unnamed ? NULL : name);
	struct ns_creator maker = maker_of(req, mode);
	struct fuse_entry_param param;
	struct ns_entry entry;
	struct ns_file *open;
	int ret = request_begin(&request);

	if (!ret && unnamed)
		ret = ns_open_unnamed(request.ns, request.inode, fi->flags, &maker, &entry, &open);
	else if (!ret)
		ret = ns_open_new(request.ns, request.inode, name, fi->flags, &maker, &entry,
				  &open);
	if (ret == -ESTALE && !unnamed && !(fi->flags & O_EXCL))
		ns_expect_retry(request.ns, request.inode, name, fi->flags, request.caller);
	if (ret) {
		request_reply_result(&request, ret);
		return;
	}
	describe_open(&request, fi, open);
	param = entry_param(&entry);
	if (!request_claim_reply(&request, 0) || fuse_reply_create(req, &param, fi)) {
		ns_close(request.ns, open);
		ns_forget(request.ns, entry.inode, 1);
	}
}

/*
 * Whether a write through the page cache may be only the first piece of a write(2). The kernel
 * sends that piece by itself if it fills the end of a page that is not cached.
 */
static bool may_be_first_piece(uint64_t off, size_t size)
{
	size_t page = getpagesize();

	return size < page && (off + size) % page == 0;
}

/*
 * For O_APPEND, the kernel sends the file size that it has cached as the offset. That size is out
 * of date if another node's bytes, or an abandoned request (one whose caller was killed), have
 * changed the file since. So the write is moved to the real end of the file. An append with
 * O_DIRECT cannot be moved, because the kernel splits it into requests that arrive in any order. It
 * is refused instead.
 */
static ssize_t write_or_append(struct fs_request *request, const struct fuse_file_info *fi,
			       uint64_t off, const char *data, size_t size)
{
	struct ns_file *open = open_file_of(fi);
	uint64_t at = off;
	ssize_t ret;

	if ((fi->flags & O_APPEND) && (fi->flags & O_DIRECT) && ns_missed_change(open)) {
		open->outdated = true;
		return -ESTALE;
	}
	if ((fi->flags & (O_APPEND | O_DIRECT)) == O_APPEND) {
		at = ns_append_offset(request->inode, off);
		ret = file_append(open->handle, &at, data, size,
				  !open->bypass_page_cache && may_be_first_piece(off, size));
	} else {
		ret = file_write(open->handle, off, data, size);
	}
	if (ret > 0 && open->bypass_page_cache)
		ns_note_bypass(request->ns, request->inode, at);
	else if (at != off)
		ns_invalidate(request->ns, request->inode, NULL);
	return ret;
}

/*
 * Write, and honour O_DSYNC. The kernel sends an fsync after a synchronous write that went through
 * the page cache. It sends none after one that bypassed the cache, so then we sync here.
 */
static ssize_t write_for_program(struct fs_request *request, const struct fuse_file_info *fi,
				 uint64_t off, const char *data, size_t size)
{
	struct ns_file *open = open_file_of(fi);
	ssize_t done;

	if (fi->flags & O_DSYNC)
		file_expect_sync_write(open->handle);
	done = write_or_append(request, fi, off, data, size);
	if (done >= 0 && (fi->flags & O_DSYNC) &&
	    (open->bypass_page_cache || (fi->flags & O_DIRECT)))
		return file_sync(open->handle) ?: done;
	return done;
}

static void op_write(fuse_req_t req, fuse_ino_t node, const char *data, size_t size, off_t off,
		     struct fuse_file_info *fi)
{
	REQUEST(request, req, REQUEST_MODIFY, node, .handle = fi->fh,
		.is_writeback = fi->writepage);
	struct file_handle *handle = open_file_of(fi)->handle;
	ssize_t ret;

	if (!fi->writepage)
		record_writer(req, fi, size);
	ret = request_begin(&request);
	if (!ret)
		ret = fi->writepage ? file_write_back(handle, off, data, size)
				    : write_for_program(&request, fi, off, data, size);
	if (ret >= 0)
		request.call->bytes_written = fi->writepage ? size : (size_t)ret;
	if (request_claim_reply(&request, MIN(ret, 0)))
		fuse_reply_write(req, request.call->bytes_written);
}

/* The kernel sends no fsync after a copy, so O_DSYNC is honoured here. */
static ssize_t copy_for_program(struct ns_file *open, struct version *source, uint64_t off,
				size_t len)
{
	ssize_t done = file_copy(open->handle, source, off, len);

	if (done < 0 || !open->synchronous)
		return done;
	file_expect_sync_write(open->handle);
	return file_sync(open->handle) ?: done;
}

/*
 * On EOPNOTSUPP the kernel reads and writes the bytes itself. The source's version is taken before
 * request_begin(), because its handle may be closed once the request has been abandoned.
 */
static void op_copy_file_range(fuse_req_t req, fuse_ino_t node_in, off_t off_in,
			       struct fuse_file_info *fi_in, fuse_ino_t node, off_t off,
			       struct fuse_file_info *fi, size_t len, int flags)
{
	REQUEST(request, req, REQUEST_MODIFY, node, .handle = fi->fh);
	struct version *source =
		off_in == off ? file_get_stored(open_file_of(fi_in)->handle) : NULL;
	ssize_t ret;

	len = MIN(len, UINT32_MAX); /* the reply can count no more */
	if (source)
		record_writer(req, fi, len);
	ret = request_begin(&request);
	if (!ret)
		ret = source ? copy_for_program(open_file_of(fi), source, off, len) : -EOPNOTSUPP;
	file_put_stored(source);
	if (ret >= 0)
		request.call->bytes_written = ret;
	if (request_claim_reply(&request, MIN(ret, 0)))
		fuse_reply_write(req, ret);
}

/* A bucket cannot reserve space, so fallocate(2) can only extend the file or zero a range of it. */
static int allocate(struct file_handle *handle, int mode, uint64_t off, uint64_t len,
		    uint64_t old_size)
{
	int action = mode & ~FALLOC_FL_KEEP_SIZE, ret;

	if (action && action != FALLOC_FL_PUNCH_HOLE && action != FALLOC_FL_ZERO_RANGE)
		return -EOPNOTSUPP;
	/* Extend first, so that -EFBIG leaves the file unchanged. The added bytes are zeros. */
	ret = file_extend(handle, mode & FALLOC_FL_KEEP_SIZE ? 0 : off + len);
	if (ret || !action || off >= old_size)
		return ret;
	return file_zero(handle, off, MIN(len, old_size - off));
}

static void op_fallocate(fuse_req_t req, fuse_ino_t node, int mode, off_t off, off_t len,
			 struct fuse_file_info *fi)
{
	REQUEST(request, req, REQUEST_MODIFY, node, .handle = fi->fh);
	struct ns_entry now;
	int ret;

	record_writer(req, fi, 0);
	ret = request_begin(&request);
	/*
	 * We need only the size, so the result of ns_peek() is ignored. It fails only if an upload
	 * has failed, and then allocate() gets the exact error from the handle.
	 */
	ns_peek(request.ns, request.inode, &now);
	request_reply_result(
		&request,
		ret ?: allocate(open_file_of(fi)->handle, mode, off, len, now.attr.st_size));
}

/*
 * Decide what this close commits. Call this before request_begin(), which may fail at once for a
 * killed program. Even then, the file must be told that its writer was killed.
 */
static enum file_flush apply_close_rule(fuse_req_t req, struct ns_file *open)
{
	struct close_facts facts = { .thread = fuse_req_ctx(req)->pid,
				     .device = mount_of(req)->device };
	struct close_decision decision;

	if (!(open->access & FILE_WRITE))
		return FILE_FLUSH_NOTHING;
	ns_describe_close(open, &facts);
	decision = close_rule_decide(&open->users, &facts);
	if (decision.flush != FILE_FLUSH_NOTHING)
		open->flushed = true;
	if (decision.writer_killed)
		file_writer_killed(open->handle);
	if (decision.opener_done)
		file_opener_closed(open->handle);
	return ns_yields_to_lock(mount_of(req)->ns, open) ? FILE_FLUSH_NOTHING : decision.flush;
}

static void op_flush(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *fi)
{
	REQUEST(request, req, REQUEST_FLUSH, node, .handle = fi->fh);
	enum file_flush flush = apply_close_rule(req, open_file_of(fi));
	int ret = request_begin(&request) ?: file_flush(open_file_of(fi)->handle, flush);

	if (ret)
		ns_note_failure(request.ns, request.inode);
	request_reply_result(&request, ret);
}

static void op_fsync(fuse_req_t req, fuse_ino_t node, int datasync, struct fuse_file_info *fi)
{
	REQUEST(request, req, REQUEST_SYNC, node, .handle = fi->fh);

	request_reply_result(&request,
			     request_begin(&request) ?: file_sync(open_file_of(fi)->handle));
}

static void close_file(struct ns *ns, uint64_t handle)
{
	ns_release(ns, (struct ns_file *)(uintptr_t)handle);
}

static void op_release(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *fi)
{
	struct mount *mount = mount_of(req);

	passthrough_release(mount->passthrough, inode_at(mount->ns, node), open_file_of(fi));
	request_tracker_close_handle(mount, fi->fh, close_file);
	fuse_reply_err(req, 0);
}

void ops_add_files(struct fuse_lowlevel_ops *ops)
{
	ops->open = op_open;
	ops->retrieve_reply = page_cache_take_reply;
	ops->create = op_create;
	ops->write = op_write;
	ops->copy_file_range = op_copy_file_range;
	ops->fallocate = op_fallocate;
	ops->flush = op_flush;
	ops->fsync = op_fsync;
	ops->release = op_release;
}
