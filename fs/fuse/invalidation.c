#include "invalidation.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/fuse.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/event.h"
#include "base/workq.h"

#define DRAIN_POLL_MSEC 10

struct invalidator {
	struct ns *ns;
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
	struct event done;
};

/*
 * Give this thread a private table of descriptors, in which @session_fd refers to a clone of the
 * FUSE device. When the daemon dies, the kernel aborts its requests only once the descriptor that
 * read them is closed. This thread may be blocked behind one of those requests, so if it shared
 * that descriptor, it would keep the descriptor open for ever. If a step here fails, the thread
 * carries on with the original descriptor.
 */
static void use_own_descriptor(uint32_t session_fd)
{
	int clone;

	if (syscall(SYS_close_range, session_fd + 1, ~0U, CLOSE_RANGE_UNSHARE))
		return;
	syscall(SYS_close_range, STDERR_FILENO + 1, session_fd - 1, 0);
	clone = open("/dev/fuse", O_RDWR | O_CLOEXEC);
	if (clone < 0)
		return;
	if (ioctl(clone, FUSE_DEV_IOC_CLONE, &session_fd) == 0)
		dup2(clone, session_fd);
	close(clone);
}

static void notify_kernel(struct work *work)
{
	struct invalidator *invalidator = container_of(work, struct invalidator, work);

	if (!invalidator->has_own_fds)
		use_own_descriptor(fuse_session_fd(invalidator->session));
	invalidator->has_own_fds = true;
	if (invalidator->name)
		fuse_lowlevel_notify_inval_entry(invalidator->session, invalidator->node,
						 invalidator->name, strlen(invalidator->name));
	else
		fuse_lowlevel_notify_inval_inode(invalidator->session, invalidator->node, 0, 0);
	event_signal(&invalidator->done);
}

static void invalidate(void *context, struct inode *dir, const char *name)
{
	struct invalidator *invalidator = context;
	uint64_t seen = event_count(&invalidator->done);

	invalidator->node = dir == ns_root(invalidator->ns) ? FUSE_ROOT_ID : (uintptr_t)dir;
	invalidator->name = name;
	workq_add(invalidator->thread, &invalidator->work);
	event_wait(&invalidator->done, seen, FOREVER);
}

int invalidator_start(struct ns *ns, struct fuse_session *session, struct invalidator **out)
{
	struct invalidator *invalidator = malloc(sizeof(*invalidator));
	int ret;

	if (!invalidator)
		return -ENOMEM;
	*invalidator =
		(struct invalidator){ .ns = ns, .session = session, .work.run = notify_kernel };
	ret = workq_create("notify", 1, &invalidator->thread);
	if (ret) {
		free(invalidator);
		return ret;
	}
	event_init(&invalidator->done);
	ns_set_invalidator(ns, invalidate, invalidator);
	*out = invalidator;
	return 0;
}

void invalidator_stop(struct invalidator *invalidator)
{
	struct fuse_session *session = invalidator->session;
	struct pollfd requests = { .fd = fuse_session_fd(session), .events = POLLIN };
	struct fuse_buf buf = { 0 };

	/* The kernel can withdraw a request between our poll and our read, so do not block. */
	fcntl(requests.fd, F_SETFL, O_NONBLOCK);
	while (ns_set_invalidator(invalidator->ns, NULL, NULL)) {
		fuse_session_reset(session);
		if (poll(&requests, 1, DRAIN_POLL_MSEC) > 0 &&
		    fuse_session_receive_buf(session, &buf) > 0)
			fuse_session_process_buf(session, &buf);
	}
	free(buf.mem);
	workq_destroy(invalidator->thread);
	event_fini(&invalidator->done);
	free(invalidator);
}
