#include "kernel_flags.h"

#include <linux/fuse.h>
#include <string.h>
#include <unistd.h>

#if HAVE_FUSE_CUSTOM_IO

/* Defined here because the kernel headers that we build with may be too old to have them. */
#define OPCODE_SYNCFS 50
#define INIT_EXT (1U << 30)
#define INIT2_HAS_SYNCFS (1U << (44 - 32))
#define MINOR_WITH_SYNCFS 47
#define INIT_OUT_FLAGS2_OFFSET 32

static _Thread_local bool replying_to_init;
static _Thread_local uint32_t wanted_flags2;

void kernel_flags_request(struct fuse_conn_info *conn)
{
	replying_to_init = true;
	wanted_flags2 = conn->proto_minor >= MINOR_WITH_SYNCFS ? INIT2_HAS_SYNCFS : 0;
}

/*
 * A kernel ignores flags that it does not know. It also ignores HAS_SYNCFS, unless the mount was
 * made by root.
 */
static void add_flags(const struct iovec *reply)
{
	struct fuse_init_out *init = reply->iov_base;

	init->flags |= FUSE_PARALLEL_DIROPS | FUSE_HANDLE_KILLPRIV_V2;
	if (!wanted_flags2 || reply->iov_len < INIT_OUT_FLAGS2_OFFSET + sizeof(wanted_flags2))
		return;
	init->flags |= INIT_EXT;
	*(uint32_t *)((char *)init + INIT_OUT_FLAGS2_OFFSET) |= wanted_flags2;
}

static ssize_t send_reply(int fd, struct iovec *iov, int count, void *mount)
{
	if (replying_to_init && count > 1)
		add_flags(&iov[1]);
	replying_to_init = false;
	return writev(fd, iov, count);
}

/*
 * Read a request, and rewrite SYNCFS as FSYNCDIR. libfuse has no operation for SYNCFS, and the two
 * have replies of the same form.
 */
static ssize_t receive(int fd, void *buf, size_t len, void *mount)
{
	struct fuse_in_header *header = buf;
	ssize_t got = read(fd, buf, len);

	if (got < (ssize_t)sizeof(*header) || header->opcode != OPCODE_SYNCFS)
		return got;
	header->opcode = FUSE_FSYNCDIR;
	header->len = sizeof(*header) + sizeof(struct fuse_fsync_in);
	memcpy(header + 1, &(struct fuse_fsync_in){ .fh = SYNCFS_HANDLE },
	       sizeof(struct fuse_fsync_in));
	return header->len;
}

int kernel_flags_prepare(struct fuse_session *session)
{
	static const struct fuse_custom_io io = { .writev = send_reply, .read = receive };

	return fuse_session_custom_io(session, &io, fuse_session_fd(session));
}

#else /* libfuse before 3.14 has no hooks for reading requests and writing replies */

void kernel_flags_request(struct fuse_conn_info *conn)
{
}

int kernel_flags_prepare(struct fuse_session *session)
{
	return 0;
}

#endif
