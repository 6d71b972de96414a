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

struct dropper {
	struct ns *ns;
	struct fuse_session *session;
	struct workq *thread; /* which has descriptors of its own, and so must do nothing else */
	bool apart;

	struct work work;
	fuse_ino_t node;
	const char *name;
	struct event dropped;
};

/*
 * The kernel ends a daemon's requests when the descriptor that read them is closed. So this thread
 * leaves the shared table, and has a clone under the same number. Without one it goes on as it is.
 */
static void set_apart(uint32_t session_fd)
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

static void notify(struct work *work)
{
	struct dropper *dropper = container_of(work, struct dropper, work);

	if (!dropper->apart)
		set_apart(fuse_session_fd(dropper->session));
	dropper->apart = true;
	if (dropper->name)
		fuse_lowlevel_notify_inval_entry(dropper->session, dropper->node, dropper->name,
						 strlen(dropper->name));
	else
		fuse_lowlevel_notify_inval_inode(dropper->session, dropper->node, 0, 0);
	event_signal(&dropper->dropped);
}

static void drop(void *context, struct inode *dir, const char *name)
{
	struct dropper *dropper = context;
	uint64_t seen = event_count(&dropper->dropped);

	dropper->node = dir == ns_root(dropper->ns) ? FUSE_ROOT_ID : (uintptr_t)dir;
	dropper->name = name;
	workq_add(dropper->thread, &dropper->work);
	event_wait(&dropper->dropped, seen, FOREVER);
}

int dropper_start(struct ns *ns, struct fuse_session *session, struct dropper **out)
{
	struct dropper *dropper = malloc(sizeof(*dropper));
	int ret;

	if (!dropper)
		return -ENOMEM;
	*dropper = (struct dropper){ .ns = ns, .session = session, .work.run = notify };
	ret = workq_create("notify", 1, &dropper->thread);
	if (ret) {
		free(dropper);
		return ret;
	}
	event_init(&dropper->dropped);
	ns_set_dropper(ns, drop, dropper);
	*out = dropper;
	return 0;
}

void dropper_stop(struct dropper *dropper)
{
	struct fuse_session *session = dropper->session;
	struct pollfd requests = { .fd = fuse_session_fd(session), .events = POLLIN };
	struct fuse_buf buf = { 0 };

	fcntl(requests.fd, F_SETFL, O_NONBLOCK); /* a request can be withdrawn after the poll */
	while (ns_set_dropper(dropper->ns, NULL, NULL)) {
		fuse_session_reset(session);
		if (poll(&requests, 1, DRAIN_POLL_MSEC) > 0 &&
		    fuse_session_receive_buf(session, &buf) > 0)
			fuse_session_process_buf(session, &buf);
	}
	free(buf.mem);
	workq_destroy(dropper->thread);
	event_fini(&dropper->dropped);
	free(dropper);
}
