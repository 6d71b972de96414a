/*
 * The daemon's side of the ioctls in control/ioctl.h and direct/protocol.h. Any process that can
 * open a file or directory on the mount can send them, so each handler does its own permission
 * check.
 */
#include <string.h>
#include <unistd.h>

#include "activity_report.h"
#include "direct/server.h"
#include "ops.h"
#include "status_report.h"

#define REFRESH_WAIT (200 * MSEC)

/* Whether the caller's @text is terminated, and leads no further than into one directory. */
static bool is_entry_name(const char *text, size_t size)
{
	return memchr(text, '\0', size) && !strchr(text, '/');
}

static bool is_warm_mode(uint64_t warmth)
{
	return warmth == FILE_WARM_FETCH || warmth == FILE_WARM_CHECK;
}

/* Warming fetches the file's data, so it needs a handle that is open for reading. */
static int warm(const struct ns_file *open, const struct warm_args *step)
{
	if (!(open->access & FILE_READ))
		return -EBADF;
	if (!is_warm_mode(step->warmth))
		return -EINVAL;
	return file_warm(open->handle, step->offset, step->warmth);
}

static int describe(const struct fs_request *request, struct describe_args *args)
{
	struct store_object object;
	int ret = is_entry_name(args->name, sizeof(args->name))
			  ? ns_describe_object(request->ns, request->inode, args->name,
					       args->object.key, &object)
			  : -EINVAL;

	if (ret)
		return ret;
	args->object.size = object.size;
	stpcpy(args->object.etag, object.etag);
	return 0;
}

static bool is_filled_in(const char *text, size_t size)
{
	return *text && memchr(text, '\0', size);
}

/* The ETag goes into a header, between quotes. */
static int warm_object(const struct fs_request *request, struct warm_object_args *args)
{
	const struct warm_object *given = &args->object;
	struct store_object object = { .size = given->size };
	bool is_link = args->is_link;
	int ret;

	if (!is_warm_mode(args->step.warmth) || given->size > INT64_MAX ||
	    !is_filled_in(given->key, sizeof(given->key)) ||
	    !is_filled_in(given->etag, sizeof(given->etag)) || strpbrk(given->etag, "\"\r\n"))
		return -EINVAL;
	stpcpy(object.etag, given->etag);
	ret = ns_warm_object(request->ns, given->key, &object, args->step.offset, args->step.warmth,
			     &is_link);
	args->is_link = is_link;
	return ret;
}

/*
 * Store the closed files at and below the inode, and count those that are still not stored. If a
 * file's commit failed and its changes could not be saved on local disk either, there is no record
 * of its name. Such a file is counted whichever path is being synced.
 */
static int sync_closed(const struct fs_request *request, struct sync_args *sync)
{
	int failure = ns_sync(request->ns, request->inode,
			      sync->few_retries ? NS_SYNC_CLOSED_FEW_RETRIES : NS_SYNC_CLOSED);
	int ret = ns_count_kept(request->ns, request->inode, &sync->unstored);
	struct cache_status status;

	cache_status(request->mount->cache, &status);
	sync->unstored += status.unkept_files;
	return ret ?: sync->unstored ? 0 : failure;
}

static int describe_kept_location(const struct disk_config *disk, struct kept_location *out)
{
	if (strlen(disk_base_dir(disk)) >= sizeof(out->dir) ||
	    strlen(disk->origin) >= sizeof(out->origin))
		return -ENAMETOOLONG;
	stpcpy(out->dir, disk_base_dir(disk));
	stpcpy(out->origin, disk->origin);
	out->owner = geteuid();
	return 0;
}

static int recover(const struct fs_request *request, struct recover_args *recover)
{
	if (request->mount->options->read_only)
		return -EROFS;
	if (recover->action > RECOVER_DISCARD || !memchr(recover->id, '\0', sizeof(recover->id)))
		return -EINVAL;
	recover->why = (struct err){ "" };
	recover->error = recover->action == RECOVER_DISCARD
				 ? ns_discard_kept(request->ns, recover->id, &recover->why)
				 : ns_store_kept(request->ns, recover->id,
						 recover->action == RECOVER_REPLACE, &recover->why);
	return 0;
}

/*
 * Anybody who can open the file or directory may refresh it: that reveals and changes nothing.
 *
 * The kernel can hold an invalidation up until we answer another request. So wait only briefly, or
 * a daemon that is stopping, and reads no more requests, would wait for this one for ever.
 */
static int refresh(const struct fs_request *request, struct refresh_args *args)
{
	int ret = 0;

	if (!is_entry_name(args->name, sizeof(args->name)))
		return -EINVAL;
	if (!args->ticket)
		ret = ns_refresh(request->ns, request->inode, args->name, &args->ticket);
	if (!ret && ns_await_refresh(request->ns, args->ticket, clock_now() + REFRESH_WAIT))
		args->ticket = 0;
	return ret;
}

/* A file that the kernel reads from the disk cache by itself gains nothing from the direct path. */
static int check_direct(const struct ns_file *open)
{
	return !open ? -EISDIR : open->passthrough ? -EBUSY : 0;
}

static void start_direct_read(struct fs_request *request, struct ns_file *open, const void *in,
			      size_t in_size)
{
	const struct fuse_ctx *context = fuse_req_ctx(request->req);
	const struct direct_caller caller = { context->uid, context->pid };
	struct direct_read_args args = { 0 };
	struct direct_job *job = NULL;
	int ret;

	call_current()->kind = CALL_DIRECT_READ;
	memcpy(&args, in, MIN(in_size, sizeof(args)));
	ret = request_begin(request) ?: check_direct(open);
	if (!ret)
		ret = direct_accept(request->mount->direct, &caller, open->handle, &args, &job);
	if (!ret)
		ns_note_read(open, args.offset, clock_now());
	if (request_claim_reply(request, ret) &&
	    !fuse_reply_ioctl(request->req, 0, &args, sizeof(args)))
		direct_begin(job);
	else if (job)
		direct_abandon(job);
}

union ioctl_data {
	struct direct_file_info file;
	struct status_text status;
	struct activity_text calls;
	union top_exchange top;
	struct warm_args step;
	struct describe_args describe;
	struct warm_object_args object;
	struct sync_args sync;
	struct kept_location location;
	struct recover_args recover;
	struct refresh_args refresh;
};

static int dispatch(const struct fs_request *request, uid_t caller_uid, unsigned cmd,
		    const struct ns_file *open, union ioctl_data *data)
{
	/*
	 * Only root and the mount's owner may handle kept changes (files that could not be stored).
	 * The changes may belong to any user, and storing one does not check anybody's permissions
	 * on the file. Only they may see other users' calls, too.
	 */
	bool is_owner = !caller_uid || caller_uid == geteuid();

	switch (cmd) {
	case STATUS_IOCTL:
		return status_report_build(request->mount, caller_uid, &data->status);
	case CALLS_IOCTL:
		return activity_report_calls(request->mount, &data->calls);
	case TOP_IOCTL:
		return activity_report_top(request->mount, caller_uid, is_owner, &data->top);
	case WARM_IOCTL:
		return open ? warm(open, &data->step) : -EISDIR;
	case DESCRIBE_IOCTL:
		return is_owner ? describe(request, &data->describe) : -EPERM;
	case WARM_OBJECT_IOCTL:
		return is_owner ? warm_object(request, &data->object) : -EPERM;
	case DIRECT_FILE_IOCTL:
		return check_direct(open)
			       ?: direct_describe(request->mount->direct, open->handle,
						  &data->file);
	case SYNC_DISK_IOCTL: /* open to all users, as sync(2) is */
		return cache_sync_disk(request->mount->cache);
	case SYNC_IOCTL:
		return sync_closed(request, &data->sync);
	case REFRESH_IOCTL:
		return refresh(request, &data->refresh);
	case KEPT_LOCATION_IOCTL:
		return is_owner ? describe_kept_location(&request->mount->options->disk,
							 &data->location)
				: -EPERM;
	case RECOVER_IOCTL:
		return is_owner ? recover(request, &data->recover) : -EPERM;
	default:
		return -ENOTTY;
	}
}

/* The kernel decodes @in_size and @out_size from the ioctl's number, @cmd. */
static void op_ioctl(fuse_req_t req, fuse_ino_t node, unsigned cmd, void *arg,
		     struct fuse_file_info *fi, unsigned flags, const void *in, size_t in_size,
		     size_t out_size)
{
	REQUEST(request, req, REQUEST_QUERY, node, .handle = fi->fh);
	struct ns_file *open = flags & FUSE_IOCTL_DIR ? NULL : open_file_of(fi);
	uid_t caller_uid = fuse_req_ctx(req)->uid;
	union ioctl_data data;

	if (cmd == DIRECT_READ_IOCTL) {
		start_direct_read(&request, open, in, in_size);
		return;
	}
	call_current()->hidden = cmd == STATUS_IOCTL || cmd == CALLS_IOCTL || cmd == TOP_IOCTL;
	memset(&data, 0, sizeof(data));
	if (in_size)
		memcpy(&data, in, MIN(in_size, sizeof(data)));
	if (request_claim_reply(&request,
				request_begin(&request)
					?: dispatch(&request, caller_uid, cmd, open, &data)))
		fuse_reply_ioctl(req, 0, &data, MIN(out_size, sizeof(data)));
}

void ops_add_ioctls(struct fuse_lowlevel_ops *ops)
{
	ops->ioctl = op_ioctl;
}
