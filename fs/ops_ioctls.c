/* The operations of ioctl.h. Any process that can open something on the mount can send them. */
#include <string.h>

#include "ops.h"
#include "status/collect.h"

/* The kernel checks no access for an ioctl. This one fetches data, as only a reader may. */
static int warm(const struct ns_file *open, const void *in, size_t in_size)
{
	struct warm_step step;

	if (!(open->access & FILE_READ))
		return -EBADF;
	if (in_size != sizeof(step))
		return -EINVAL;
	memcpy(&step, in, sizeof(step));
	if (step.warmth != FILE_WARM_FETCH && step.warmth != FILE_WARM_CHECK)
		return -EINVAL;
	return file_warm(open->handle, step.offset, step.warmth);
}

static void op_ioctl(fuse_req_t req, fuse_ino_t node, unsigned cmd, void *arg,
		     struct fuse_file_info *fi, unsigned flags, const void *in, size_t in_size,
		     size_t out_size)
{
	CALL(call, req, CALL_ASKS, node, .handle = fi->fh);
	struct status_text text;
	uid_t asker = fuse_req_ctx(req)->uid;
	int ret = call_begin(&call) ?: -ENOTTY;

	if (cmd == STATUS_IOCTL)
		ret = status_collect(call.mount, asker, &text);
	else if (cmd == WARM_IOCTL)
		ret = flags & FUSE_IOCTL_DIR ? -EISDIR : warm(open_of(fi), in, in_size);
	else if (cmd == SYNC_DISK_IOCTL) /* no more than sync(2) lets anyone do */
		ret = cache_sync_disk(call.mount->cache);
	if (call_answer(&call, ret))
		fuse_reply_ioctl(req, 0, &text, cmd == STATUS_IOCTL ? sizeof(text) : 0);
}

void ops_add_ioctls(struct fuse_lowlevel_ops *ops)
{
	ops->ioctl = op_ioctl;
}
