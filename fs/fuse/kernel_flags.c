#include "kernel_flags.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <string.h>
#include <unistd.h>

#if HAVE_FUSE_CUSTOM_IO

/* Defined here because the kernel headers that we build with may be too old to have them. */
#define OPCODE_SYNCFS 50
#define OPCODE_TMPFILE 51
#define INIT_EXT (1U << 30)
#define INIT2_PASSTHROUGH (1U << (37 - 32))
#define INIT2_HAS_SYNCFS (1U << (44 - 32))
#define MINOR_WITH_SYNCFS 47
#define INIT_OUT_FLAGS2_OFFSET 32
#define OPEN_PASSTHROUGH (1U << 7)
#define OPEN_OUT_BACKING_ID_OFFSET 12

struct init_out_extension { /* at INIT_OUT_FLAGS2_OFFSET */
	uint32_t flags2, max_stack_depth;
};

static _Thread_local bool replying_to_init;
static _Thread_local uint32_t wanted_flags2;
static _Thread_local int32_t reply_backing_id; /* not 0 while replying to an open by passthrough */

void kernel_flags_request(struct fuse_conn_info *conn, bool passthrough)
{
	replying_to_init = true;
	wanted_flags2 = conn->proto_minor >= MINOR_WITH_SYNCFS ? INIT2_HAS_SYNCFS : 0;
	if (passthrough)
		wanted_flags2 |= INIT2_PASSTHROUGH;
}

int kernel_flags_reply_open(fuse_req_t req, const struct fuse_file_info *fi, int backing_id)
{
	int ret;

	reply_backing_id = backing_id;
	ret = fuse_reply_open(req, fi);
	reply_backing_id = 0;
	return ret;
}

/*
 * A kernel ignores flags that it does not know. It also ignores HAS_SYNCFS, unless the mount was
 * made by root.
 */
static void add_flags(const struct iovec *reply)
{
	struct fuse_init_out *init = reply->iov_base;
	struct init_out_extension *more = (void *)((char *)init + INIT_OUT_FLAGS2_OFFSET);

	init->flags |= FUSE_PARALLEL_DIROPS | FUSE_HANDLE_KILLPRIV_V2;
	if (!wanted_flags2 || reply->iov_len < INIT_OUT_FLAGS2_OFFSET + sizeof(*more))
		return;
	init->flags |= INIT_EXT;
	more->flags2 |= wanted_flags2;
	if (wanted_flags2 & INIT2_PASSTHROUGH)
		more->max_stack_depth = 1;
}

/* The kernel refuses an open by passthrough that asks to keep the page cache. */
static void add_backing_id(const struct iovec *reply)
{
	struct fuse_open_out *open = reply->iov_base;

	open->open_flags = (open->open_flags & ~FOPEN_KEEP_CACHE) | OPEN_PASSTHROUGH;
	memcpy((char *)open + OPEN_OUT_BACKING_ID_OFFSET, &reply_backing_id,
	       sizeof(reply_backing_id));
}

static ssize_t send_reply(int fd, struct iovec *iov, int count, void *mount)
{
	if (replying_to_init && count > 1)
		add_flags(&iov[1]);
	if (reply_backing_id && count > 1)
		add_backing_id(&iov[1]);
	replying_to_init = false;
	return writev(fd, iov, count);
}

/* libfuse has no operation for SYNCFS, whose reply has the same form as that of FSYNCDIR. */
static size_t rewrite_syncfs(struct fuse_in_header *header)
{
	header->opcode = FUSE_FSYNCDIR;
	header->len = sizeof(*header) + sizeof(struct fuse_fsync_in);
	memcpy(header + 1, &(struct fuse_fsync_in){ .fh = SYNCFS_HANDLE },
	       sizeof(struct fuse_fsync_in));
	return header->len;
}

/*
 * TMPFILE has the request and the reply of CREATE. The flags lack O_TMPFILE if it is another
 * filesystem, such as overlayfs, that asks.
 */
static void rewrite_tmpfile(struct fuse_in_header *header)
{
	struct fuse_create_in *create = (void *)(header + 1);

	header->opcode = FUSE_CREATE;
	create->flags |= O_TMPFILE;
}

/* Read a request. If some libfuse lacks its operation, rewrite it as one that they all have. */
static ssize_t receive(int fd, void *buf, size_t len, void *mount)
{
	struct fuse_in_header *header = buf;
	ssize_t got = read(fd, buf, len);

	if (got < (ssize_t)sizeof(*header))
		return got;
	if (header->opcode == OPCODE_SYNCFS)
		return rewrite_syncfs(header);
	if (header->opcode == OPCODE_TMPFILE)
		rewrite_tmpfile(header);
	return got;
}

int kernel_flags_prepare(struct fuse_session *session)
{
	static const struct fuse_custom_io io = { .writev = send_reply, .read = receive };

	return fuse_session_custom_io(session, &io, fuse_session_fd(session));
}

#else /* libfuse before 3.14 has no hooks for reading requests and writing replies */

void kernel_flags_request(struct fuse_conn_info *conn, bool passthrough)
{
}

int kernel_flags_reply_open(fuse_req_t req, const struct fuse_file_info *fi, int backing_id)
{
	return fuse_reply_open(req, fi);
}

int kernel_flags_prepare(struct fuse_session *session)
{
	return 0;
}

#endif
