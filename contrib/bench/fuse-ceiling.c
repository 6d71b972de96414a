/*
 * The speed limit of FUSE on this host: a filesystem that does no work. Every name in its root is
 * one 64 GiB file, read from and written to a ring of RAM that is larger than the CPU's caches, as
 * a real buffer pool would be. It runs in the foreground.
 *
 *   fuse-ceiling MOUNTPOINT [-o direct_io,splice,clone_fd]
 */
#define FUSE_USE_VERSION 35

#include <fuse_lowlevel.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
	DATA_INO = FUSE_ROOT_ID + 1,
	TIMEOUT_SECONDS = 60,
	HUGE_PAGE = 2 << 20,
	RING_SIZE = 512 << 20,
	RING_ALLOCATION = RING_SIZE + (16 << 20), /* a request may run past the end */
};

struct ceiling {
	char *ring;
	int direct_io;
	int splice;
};

static struct stat attr_of(fuse_ino_t ino)
{
	if (ino != DATA_INO)
		return (struct stat){ .st_ino = ino, .st_mode = S_IFDIR | 0755, .st_nlink = 2 };
	return (struct stat){
		.st_ino = ino,
		.st_mode = S_IFREG | 0666,
		.st_nlink = 1,
		.st_size = 64LL << 30,
		.st_blksize = 1 << 20,
	};
}

static struct fuse_bufvec ring_at(fuse_req_t req, off_t offset, size_t size)
{
	const struct ceiling *ceiling = fuse_req_userdata(req);
	struct fuse_bufvec vector = FUSE_BUFVEC_INIT(size);

	vector.buf[0].mem = ceiling->ring + offset % RING_SIZE;
	return vector;
}

static void on_init(void *data, struct fuse_conn_info *conn)
{
	const struct ceiling *ceiling = data;

	conn->max_background = 64;
	conn->want &= ~(FUSE_CAP_SPLICE_READ | FUSE_CAP_AUTO_INVAL_DATA);
	if (ceiling->splice)
		conn->want |= FUSE_CAP_SPLICE_WRITE | FUSE_CAP_SPLICE_READ;
}

static void on_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	struct fuse_entry_param entry = {
		.ino = DATA_INO,
		.attr = attr_of(DATA_INO),
		.attr_timeout = TIMEOUT_SECONDS,
		.entry_timeout = TIMEOUT_SECONDS,
	};

	fuse_reply_entry(req, &entry);
}

static void on_getattr(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *fi)
{
	struct stat attr = attr_of(ino);

	fuse_reply_attr(req, &attr, TIMEOUT_SECONDS);
}

static void on_open(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *fi)
{
	const struct ceiling *ceiling = fuse_req_userdata(req);

	fi->direct_io = ceiling->direct_io;
	fuse_reply_open(req, fi);
}

static void on_read(fuse_req_t req, fuse_ino_t ino, size_t size, off_t offset,
		    struct fuse_file_info *fi)
{
	struct fuse_bufvec source = ring_at(req, offset, size);

	fuse_reply_data(req, &source, 0);
}

static void on_write(fuse_req_t req, fuse_ino_t ino, struct fuse_bufvec *source, off_t offset,
		     struct fuse_file_info *fi)
{
	struct fuse_bufvec target = ring_at(req, offset, fuse_buf_size(source));
	ssize_t copied = fuse_buf_copy(&target, source, 0);

	if (copied < 0)
		fuse_reply_err(req, -copied);
	else
		fuse_reply_write(req, copied);
}

static int serve(struct fuse_args *args, const struct fuse_cmdline_opts *opts,
		 struct ceiling *ceiling)
{
	static const struct fuse_lowlevel_ops ops = {
		.init = on_init,
		.lookup = on_lookup,
		.getattr = on_getattr,
		.open = on_open,
		.read = on_read,
		.write_buf = on_write,
	};
	struct fuse_loop_config loop = { .clone_fd = opts->clone_fd, .max_idle_threads = 10 };
	struct fuse_session *session = fuse_session_new(args, &ops, sizeof(ops), ceiling);
	int result = -1;

	if (!session)
		return result;
	if (!fuse_set_signal_handlers(session) && !fuse_session_mount(session, opts->mountpoint)) {
		result = fuse_session_loop_mt(session, &loop);
		fuse_session_unmount(session);
	}
	fuse_remove_signal_handlers(session);
	fuse_session_destroy(session);
	return result;
}

int main(int argc, char **argv)
{
	static const struct fuse_opt options[] = {
		{ "direct_io", offsetof(struct ceiling, direct_io), 1 },
		{ "splice", offsetof(struct ceiling, splice), 1 },
		FUSE_OPT_END,
	};
	struct fuse_args args = FUSE_ARGS_INIT(argc, argv);
	struct fuse_cmdline_opts opts;
	struct ceiling ceiling = { 0 };
	int result;

	if (fuse_opt_parse(&args, &ceiling, options, NULL) || fuse_parse_cmdline(&args, &opts) ||
	    !opts.mountpoint) {
		fputs("usage: fuse-ceiling MOUNTPOINT [-o direct_io,splice,clone_fd]\n", stderr);
		return 2;
	}

	/* Touch the ring before mounting, so that no measurement pays for the page faults. */
	ceiling.ring = aligned_alloc(HUGE_PAGE, RING_ALLOCATION);
	if (!ceiling.ring) {
		perror("fuse-ceiling");
		return 1;
	}
	madvise(ceiling.ring, RING_ALLOCATION, MADV_HUGEPAGE);
	memset(ceiling.ring, 1, RING_ALLOCATION);

	result = serve(&args, &opts, &ceiling);
	free(ceiling.ring);
	free(opts.mountpoint);
	fuse_opt_free_args(&args);
	return result < 0;
}
