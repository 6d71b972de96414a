/*
 * The FUSE read operation. The reply points into the buffer pool, so the kernel copies straight
 * from the downloaded data.
 *
 * A worker answers a cached read itself, without the request tracker. It leaves any other read with
 * the cache, and goes back for more requests. When the data arrives, a thread of the replier sends
 * the reply, because that copy would hold up the transfers of the thread that brought the data.
 * Only a read of unsaved data, or of an object that has changed, keeps a thread while it waits.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/event.h"
#include "base/host_limits.h"
#include "base/thread.h"
#include "base/workq.h"
#include "ops.h"

enum {
	WAITING_THREADS_MAX = 256
};

struct read_replier {
	/* Sends the replies. That only copies data, so there is one thread for each core. */
	struct workq *replies;

	/*
	 * Runs the rare jobs that may sleep, so that they hold up no reply: repeating a read of a
	 * file that has changed meanwhile, and ending a read that failed or whose program was
	 * killed.
	 */
	struct workq *waits;

	atomic_uint tracked; /* reads that were not answered at once, and have not ended */
	struct event drained;
};

struct fuse_read {
	struct fs_request request;
	struct fs_call call; /* only of a read that is not answered at once */
	struct file_read read;
	struct file_handle *handle;
	struct read_replier *replier;
	struct work work;
	int result;

	/*
	 * The reply needs both the data to have arrived and the worker to have given the request to
	 * the tracker, which can happen in either order. Each sets this flag, and the one that
	 * finds it already set starts the reply.
	 */
	atomic_bool half_done;
};

/* This may wait, since it closes the handle if a killed program has left that to it. */
static void end_read(struct fuse_read *op)
{
	struct read_replier *replier = op->replier;

	request_end(&op->request);
	free(op);
	if (--replier->tracked == 0)
		event_signal(&replier->drained);
}

static void end_later(struct work *work)
{
	end_read(container_of(work, struct fuse_read, work));
}

static void reply_data(struct fuse_read *op)
{
	const struct file_view *view = &op->read.view;

	for (unsigned i = 0; i < view->count; i++)
		op->request.call->bytes_read += view->pieces[i].iov_len;
	fuse_reply_iov(op->request.req, view->pieces, view->count);
}

/* Return: whether the read has succeeded, and its program was still there to be told. */
static bool send_reply(struct fuse_read *op)
{
	bool wanted = request_claim_reply(&op->request, op->result);

	if (wanted)
		reply_data(op);
	file_view_release(&op->read.view);
	call_end(&op->call);
	return wanted;
}

static void reply(struct work *work)
{
	struct fuse_read *op = container_of(work, struct fuse_read, work);

	if (send_reply(op)) {
		end_read(op);
	} else {
		work->run = end_later;
		workq_add(op->replier->waits, work);
	}
}

static void read_unsaved_and_reply(struct work *work)
{
	struct fuse_read *op = container_of(work, struct fuse_read, work);

	store_set_call_start(clock_now());
	op->result = file_read(op->handle, op->read.off, op->read.len, &op->read.view);
	send_reply(op);
	end_read(op);
}

static void data_arrived(struct file_read *read, int result)
{
	struct fuse_read *op = container_of(read, struct fuse_read, read);

	op->result = result;
	op->work.run = result == -EAGAIN ? read_unsaved_and_reply : reply;
	if (atomic_exchange(&op->half_done, true))
		workq_add(result == -EAGAIN ? op->replier->waits : op->replier->replies, &op->work);
}

/* request_begin() neither waits nor fails for a read, which conflicts with no other request. */
static void track(struct fuse_read *op)
{
	call_take(&op->call);
	op->request.call = &op->call;
	request_begin(&op->request);
	op->replier->tracked++;
}

static void reply_at_once(struct fuse_read *op, int result)
{
	struct ns *ns = mount_of(op->request.req)->ns;

	op->request.call = call_current();
	call_describe(op->request.call, ns, inode_at(ns, op->request.node), NULL);
	if (result)
		reply_error(op->request.req, -result);
	else
		reply_data(op);
	file_view_release(&op->read.view);
	free(op);
}

/*
 * A file may have shrunk without the kernel's knowledge. The kernel then takes the size from the
 * first short reply, and ignores those of the other reads in flight. If the first lay wholly past
 * the end, programs would read zeros up to there. So such read-ahead is refused, which no program
 * sees: the kernel asks again for a page that it needs, by itself. Reads that bypass the page cache
 * have a lock owner.
 */
static bool reads_ahead_past_end(const struct fuse_file_info *fi, size_t size, uint64_t off)
{
	return size > (size_t)getpagesize() && !fi->lock_owner && !(fi->flags & O_DIRECT) &&
	       off > ns_file_size(open_file_of(fi));
}

static void op_read(fuse_req_t req, fuse_ino_t node, size_t size, off_t off,
		    struct fuse_file_info *fi)
{
	struct fuse_read *op;
	int ret;

	if (reads_ahead_past_end(fi, size, off)) {
		fuse_reply_err(req, ENXIO);
		return;
	}
	op = malloc(sizeof(*op));
	if (!op) {
		reply_error(req, ENOMEM);
		return;
	}
	*op = (struct fuse_read){
		.request = { .req = req, .kind = REQUEST_QUERY, .node = node, .handle = fi->fh },
		.read = { .off = off, .len = size, .done = data_arrived },
		.handle = open_file_of(fi)->handle,
		.replier = mount_of(req)->read_replier,
	};
	store_set_call_start(clock_now());
	ns_note_read(open_file_of(fi), off, store_call_start());
	ret = file_read_start(op->handle, &op->read);
	if (ret == -EINPROGRESS) {
		track(op);
		if (atomic_exchange(&op->half_done, true))
			op->work.run(&op->work);
	} else if (ret == -EAGAIN) {
		track(op);
		read_unsaved_and_reply(&op->work);
	} else {
		reply_at_once(op, ret);
	}
	store_set_call_start(0);
}

void ops_add_read(struct fuse_lowlevel_ops *ops)
{
	ops->read = op_read;
}

int read_replier_start(struct mount *mount)
{
	struct read_replier *replier = calloc(1, sizeof(*replier));
	int ret;

	if (!replier)
		return -ENOMEM;
	event_init(&replier->drained);
	mount->read_replier = replier;
	ret = workq_create("reply", host_cores(), &replier->replies)
		      ?: workq_create("read-wait", WAITING_THREADS_MAX, &replier->waits);
	if (ret)
		read_replier_stop(mount);
	return ret;
}

void read_replier_stop(struct mount *mount)
{
	struct read_replier *replier = mount->read_replier;

	for (uint64_t seen; seen = event_count(&replier->drained), replier->tracked;)
		event_wait(&replier->drained, seen, FOREVER);
	if (replier->replies)
		workq_destroy(replier->replies);
	if (replier->waits)
		workq_destroy(replier->waits);
	event_fini(&replier->drained);
	free(replier);
	mount->read_replier = NULL;
}
