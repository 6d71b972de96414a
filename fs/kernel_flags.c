#include "kernel_flags.h"

#include <linux/fuse.h>
#include <unistd.h>

#if defined(FUSE_CAP_HANDLE_KILLPRIV_V2) || !HAVE_FUSE_CUSTOM_IO

/* From 3.17 libfuse passes both on. Before 3.14 there is no way. */
int kernel_flags_prepare(struct fuse_session *session)
{
	return 0;
}

void kernel_flags_request(struct fuse_conn_info *conn)
{
#ifdef FUSE_CAP_HANDLE_KILLPRIV_V2
	conn->want |= conn->capable & (FUSE_CAP_PARALLEL_DIROPS | FUSE_CAP_HANDLE_KILLPRIV_V2);
#endif
}

#else

/* In between, the flags are put into the reply to INIT on its way. A kernel ignores any it lacks.
 */
static _Thread_local bool replying_to_init;

void kernel_flags_request(struct fuse_conn_info *conn)
{
	replying_to_init = true;
}

static ssize_t send_reply(int fd, struct iovec *iov, int count, void *mount)
{
	if (replying_to_init && count > 1)
		((struct fuse_init_out *)iov[1].iov_base)->flags |=
			FUSE_PARALLEL_DIROPS | FUSE_HANDLE_KILLPRIV_V2;
	replying_to_init = false;
	return writev(fd, iov, count);
}

static ssize_t receive(int fd, void *buf, size_t len, void *mount)
{
	return read(fd, buf, len);
}

int kernel_flags_prepare(struct fuse_session *session)
{
	static const struct fuse_custom_io io = { .writev = send_reply, .read = receive };

	return fuse_session_custom_io(session, &io, fuse_session_fd(session));
}

#endif
