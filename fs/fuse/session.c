#include "session.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/log.h"
#include "host/daemon.h"
#include "host/mount_table.h"
#include "invalidation.h"
#include "kernel_flags.h"
#include "kernel_mount.h"
#include "passed_fd.h"
#include "passthrough.h"
#include "worker_pool.h"

/*
 * How far the kernel reads ahead, which is also how much it reads around each page fault in a
 * mapped file. Its one setting serves both, and it is copied to a file when that is opened, before
 * anybody knows how it will be read. This is the least that costs sequential readers almost
 * nothing.
 */
#define KERNEL_READ_AHEAD (512 * KIB)

/*
 * Raise the kernel's read-ahead through sysfs. The default of 128 KiB causes four times as many
 * requests as KERNEL_READ_AHEAD, and the reply to INIT can only lower the value. Writing to sysfs
 * needs root and a writable /sys, so a failure is ignored.
 */
static void raise_read_ahead(dev_t device)
{
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "/sys/class/bdi/%u:%u/read_ahead_kb", major(device),
		 minor(device));
	fd = open(path, O_WRONLY | O_CLOEXEC);
	if (fd < 0 || dprintf(fd, "%" PRIu64, KERNEL_READ_AHEAD / KIB) < 0)
		log_debug("cannot write to %s: %s", path, strerror(errno));
	if (fd >= 0)
		close(fd);
}

static void op_init(void *data, struct fuse_conn_info *conn)
{
	struct mount *mount = data;
	struct s3_status status;

	mount->kernel_minor = conn->proto_minor;
	conn->max_background = conn->congestion_threshold = mount->options->sizing.max_background;
	/* The kernel derives its largest read request from max_write, so this limits reads too. */
	conn->max_write = MIN(conn->max_write, FILE_READ_MAX);
	conn->max_readahead = KERNEL_READ_AHEAD;
	/*
	 * Without this, the kernel asks for attributes only for a read that reaches past the end of
	 * a file, and that is when an open file has to ask the store. Pages are dropped explicitly.
	 */
	conn->want &= ~FUSE_CAP_AUTO_INVAL_DATA;
	kernel_flags_request(conn, passthrough_negotiate(mount->passthrough, conn->proto_minor));
	daemon_ready(mount->ready_fd);
	s3_status(mount->s3, &status);
	log_info("mounted %s on %s, by %s%s%s", mount->options->source, mount->options->mountpoint,
		 status.tokens.transport, *status.tokens.reason.msg ? ": " : "",
		 status.tokens.reason.msg);
}

/* invalidator_stop() may serve reads, so the replier has to outlast it. */
static int run_workers(struct mount *mount, struct fuse_session *session)
{
	struct invalidator *invalidator;
	int ret = read_replier_start(mount);

	if (ret)
		return ret;
	ret = invalidator_start(mount, session, &invalidator);
	if (!ret) {
		ret = worker_pool_run(session, mount->options->sizing.fuse_readers, &mount->calls);
		invalidator_stop(invalidator);
	}
	read_replier_stop(mount);
	return ret;
}

/* Return: the same as worker_pool_run(). */
static int serve(struct mount *mount, struct fuse_session *session)
{
	int ret = kernel_flags_prepare(session) ?: request_tracker_start(mount);

	if (ret)
		return ret;
	mount->session = session;
	mount->passthrough =
		passthrough_create(mount->options, mount->cache, fuse_session_fd(session));
	ret = mount->passthrough ? run_workers(mount, session) : -ENOMEM;
	if (mount->passthrough)
		passthrough_destroy(mount->passthrough);
	request_tracker_stop(mount);
	return ret;
}

static struct fuse_session *create_session(struct mount *mount)
{
	const struct options *options = mount->options;
	struct fuse_lowlevel_ops ops = { .init = op_init };
	struct fuse_args args = FUSE_ARGS_INIT(0, NULL);
	struct fuse_session *session = NULL;
	struct strbuf name = { 0 };
	char *list = NULL;

	ops_add_names(&ops);
	ops_add_attrs(&ops);
	ops_add_files(&ops);
	ops_add_read(&ops);
	ops_add_ioctls(&ops);
	if (mount->leases)
		ops_add_flock(&ops);
	if (options->passed_fd >= 0)
		passed_fd_enforce_modes(&ops);
	strbuf_printf(&name, "fsname=%s", options->source);
	if (!strbuf_error(&name) && !fuse_opt_add_opt_escaped(&list, name.data) &&
	    !fuse_opt_add_opt(&list, "subtype=s3rdmafs,noatime") &&
	    !fuse_opt_add_opt(&list, options->read_only ? "ro" : "rw") &&
	    !(options->noexec && fuse_opt_add_opt(&list, "noexec")) &&
	    !(options->allow_other && fuse_opt_add_opt(&list, "allow_other")) &&
	    !(options_enforce_modes(options) && fuse_opt_add_opt(&list, "default_permissions")) &&
	    !fuse_opt_add_arg(&args, "s3rdmafs") && !fuse_opt_add_arg(&args, "-o") &&
	    !fuse_opt_add_arg(&args, list))
		session = fuse_session_new(&args, &ops, sizeof(ops), mount);
	fuse_opt_free_args(&args);
	free(list);
	strbuf_free(&name);
	return session;
}

int session_run(struct mount *mount, struct err *err)
{
	const char *mountpoint = mount->options->mountpoint;
	struct fuse_session *session = create_session(mount);
	const char *advice;
	struct err cause;
	int ret;

	if (!session)
		return err_set(err, -EIO, "cannot start a FUSE session");
	if (fuse_set_signal_handlers(session)) {
		ret = err_set(err, -EIO, "cannot set the signal handlers");
		goto out_session;
	}
	advice = kernel_mount(session, mountpoint, mount->options->allow_other, &cause);
	if (advice) {
		ret = err_set(err, -EIO, "cannot mount on \"%s\": %s; %s", mountpoint, cause.msg,
			      advice);
		goto out_signals;
	}
	mount->device = mount_find_device(mountpoint, mount->options->passed_fd);
	if (mount->options->passed_fd < 0)
		raise_read_ahead(mount->device);
	ret = serve(mount, session);
	daemon_stopping();
	mount->ended_without_unmount = ret != 0;
	ret = ret < 0 ? err_set(err, ret, "the FUSE session failed: %s", strerror(-ret)) : 0;
	fuse_session_unmount(session);
out_signals:
	fuse_remove_signal_handlers(session);
	/*
	 * libfuse has just restored the default action of SIGPIPE. Ignore the signal again, so that
	 * it cannot kill us while there are still files to commit.
	 */
	signal(SIGPIPE, SIG_IGN);
out_session:
	fuse_session_destroy(session);
	return ret;
}
