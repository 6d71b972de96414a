/*
 * flock(2). With this operation in its table, libfuse has the kernel pass on every such lock, and
 * keep none itself. The kernel still keeps those of fcntl(2), and those on directories.
 */
#include <sys/file.h>

#include "ops.h"
#include "worker_pool.h"

struct flock_call {
	struct lock_wait wait;
	struct fs_request *request;
};

/* On EINTR the kernel repeats the call if the signal's handler has asked for that. */
static int poll_caller(struct lock_wait *wait)
{
	struct fs_request *request = container_of(wait, struct flock_call, wait)->request;

	if (worker_pool_is_stopping())
		return -ENOLCK;
	return request_should_give_up(request, wait->deadline == FOREVER) ? -EINTR : 0;
}

static enum flock_mode mode_of(int op)
{
	if (op & LOCK_EX)
		return FLOCK_EXCLUSIVE;
	return op & LOCK_SH ? FLOCK_SHARED : FLOCK_NONE;
}

static void op_flock(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *fi, int op)
{
	REQUEST(request, req, REQUEST_SYNC, node, .handle = fi->fh);
	struct flock_call call = {
		.wait = { op & LOCK_NB ? clock_now() + LOCK_PATIENCE : FOREVER, poll_caller },
		.request = &request,
	};
	int ret = request_begin(&request);

	worker_pool_begin_long_wait();
	ret = ret ?: ns_flock(request.ns, open_file_of(fi), mode_of(op), &call.wait);
	worker_pool_end_long_wait();
	request_reply_result(&request, ret);
}

void ops_add_flock(struct fuse_lowlevel_ops *ops)
{
	ops->flock = op_flock;
}
