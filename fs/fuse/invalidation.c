#include "invalidation.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/fuse.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/event.h"
#include "base/workq.h"
#include "worker_pool.h"

#define DRAIN_POLL_MSEC 10

/* Defined here because the kernel headers that we build with may be too old to have them. */
#define MINOR_WITH_EXPIRE_ONLY 38
#define ENTRY_EXPIRE_ONLY 1
struct entry_notification {
	struct fuse_out_header header;
	uint64_t parent;
	uint32_t name_len, flags;
};

struct invalidator {
	struct mount *mount;
	struct fuse_session *session;
	/*
	 * A queue with one thread. That thread has a private table of file descriptors, so it must
	 * not be given any other work.
	 */
	struct workq *thread;
	bool has_own_fds;

	/* The invalidation in progress. The name is NULL to invalidate the inode itself. */
	struct work work;
	fuse_ino_t node;
	const char *name;
	enum ns_invalidation how;
	struct ns_tail tail;
	struct event done;
};

/* Make @session_fd refer to a clone of the FUSE device. A failure leaves it as it is. */
static void replace_by_clone(uint32_t session_fd)
{
	int clone = open("/dev/fuse", O_RDWR | O_CLOEXEC);

	if (clone < 0)
		return;
	if (ioctl(clone, FUSE_DEV_IOC_CLONE, &session_fd) == 0)
		dup3(clone, session_fd, O_CLOEXEC);
	close(clone);
}

/*
 * Give this thread a private table of descriptors, in which @session_fd refers to a clone of the
 * FUSE device. When the daemon dies, the kernel aborts its requests only once the descriptor that
 * read them is closed. This thread may be blocked behind one of those requests, so if it shared
 * that descriptor, it would keep the descriptor open for ever. If a step here fails, the thread
 * carries on with the original descriptor.
 */
static void use_own_descriptor(uint32_t session_fd)
{
	if (syscall(SYS_close_range, session_fd + 1, ~0U, CLOSE_RANGE_UNSHARE))
		return;
	syscall(SYS_close_range, STDERR_FILENO + 1, session_fd - 1, 0);
	replace_by_clone(session_fd);
}

/* libfuse has a call for this only from 3.15, so write the message ourselves. */
static int expire_entry(const struct invalidator *invalidator)
{
	size_t len = strlen(invalidator->name);
	struct entry_notification message = {
		.header = { .len = sizeof(message) + len + 1, .error = FUSE_NOTIFY_INVAL_ENTRY },
		.parent = invalidator->node,
		.name_len = len,
		.flags = ENTRY_EXPIRE_ONLY,
	};
	struct iovec parts[] = { { &message, sizeof(message) },
				 { (char *)invalidator->name, len + 1 } };

	return writev(fuse_session_fd(invalidator->session), parts, ARRAY_SIZE(parts)) < 0 ? -errno
											   : 0;
}

/* The last byte's page is dropped again, in case a write has changed the byte meanwhile. */
static void drop_tail(struct invalidator *invalidator)
{
	struct fuse_session *session = invalidator->session;
	struct ns_tail *tail = &invalidator->tail;
	struct fuse_bufvec byte = FUSE_BUFVEC_INIT(1);

	if (fuse_lowlevel_notify_inval_inode(session, invalidator->node, tail->start, 0) ||
	    !tail->size)
		return;
	byte.buf[0].mem = &tail->last_byte;
	fuse_lowlevel_notify_store(session, invalidator->node, tail->size - 1, &byte, 0);
	fuse_lowlevel_notify_inval_inode(session, invalidator->node, tail->size - 1, 0);
}

static void notify_kernel(struct work *work)
{
	struct invalidator *invalidator = container_of(work, struct invalidator, work);
	enum ns_invalidation how = invalidator->how;

	if (!invalidator->has_own_fds)
		use_own_descriptor(fuse_session_fd(invalidator->session));
	invalidator->has_own_fds = true;
	if (how == NS_DROP_TAIL)
		drop_tail(invalidator);
	else if (!invalidator->name)
		fuse_lowlevel_notify_inval_inode(invalidator->session, invalidator->node, 0, 0);
	else if (how != NS_DROP && invalidator->mount->kernel_minor >= MINOR_WITH_EXPIRE_ONLY)
		expire_entry(invalidator);
	else if (how != NS_EXPIRE)
		fuse_lowlevel_notify_inval_entry(invalidator->session, invalidator->node,
						 invalidator->name, strlen(invalidator->name));
	event_signal(&invalidator->done);
}

static void invalidate(void *context, struct inode *inode, const char *name,
		       enum ns_invalidation how, struct ns_tail tail)
{
	struct invalidator *invalidator = context;
	fuse_ino_t node =
		inode == ns_root(invalidator->mount->ns) ? FUSE_ROOT_ID : (uintptr_t)inode;
	uint64_t seen = event_count(&invalidator->done);

	/* A negative offset leaves the pages alone, and then the kernel waits for nothing. */
	if (!name && how != NS_DROP && how != NS_DROP_TAIL) {
		fuse_lowlevel_notify_inval_inode(invalidator->session, node, -1, 0);
		return;
	}
	invalidator->node = node;
	invalidator->name = name;
	invalidator->how = how;
	invalidator->tail = tail;
	workq_add(invalidator->thread, &invalidator->work);
	event_wait(&invalidator->done, seen, FOREVER);
}

int invalidator_start(struct mount *mount, struct fuse_session *session, struct invalidator **out)
{
	struct invalidator *invalidator = malloc(sizeof(*invalidator));
	int ret;

	if (!invalidator)
		return -ENOMEM;
	*invalidator = (struct invalidator){ .mount = mount,
					     .session = session,
					     .work.run = notify_kernel };
	ret = workq_create("notify", 1, &invalidator->thread);
	if (ret) {
		free(invalidator);
		return ret;
	}
	event_init(&invalidator->done);
	ns_set_invalidator(mount->ns, invalidate, invalidator);
	*out = invalidator;
	return 0;
}

static void handle_request(struct invalidator *invalidator, const struct fuse_buf *request)
{
	struct fs_call call = worker_pool_call_for(request, &invalidator->mount->calls);

	call_begin(&call);
	fuse_session_process_buf(invalidator->session, request);
	call_return();
}

void invalidator_stop(struct invalidator *invalidator)
{
	struct fuse_session *session = invalidator->session;
	struct pollfd requests = { .fd = fuse_session_fd(session), .events = POLLIN };
	struct fuse_buf buf = { 0 };

	/*
	 * libfuse drops a request that it reads after the signal to stop, and a worker can be
	 * cancelled just as its read succeeds. The invalidation may be waiting behind such a
	 * request. Closing the descriptor that has read it makes the kernel abort it.
	 */
	if (ns_set_invalidator(invalidator->mount->ns, NULL, NULL))
		replace_by_clone(requests.fd);
	/* The kernel can withdraw a request between our poll and our read, so do not block. */
	fcntl(requests.fd, F_SETFL, O_NONBLOCK);
	while (ns_set_invalidator(invalidator->mount->ns, NULL, NULL)) {
		fuse_session_reset(session);
		if (poll(&requests, 1, DRAIN_POLL_MSEC) > 0 &&
		    fuse_session_receive_buf(session, &buf) > 0)
			handle_request(invalidator, &buf);
	}
	free(buf.mem);
	workq_destroy(invalidator->thread);
	event_fini(&invalidator->done);
	free(invalidator);
}
