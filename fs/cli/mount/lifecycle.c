#include "lifecycle.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/log.h"
#include "cache/journal.h"
#include "cache/origin.h"
#include "direct/server.h"
#include "disk_dir.h"
#include "fuse/session.h"
#include "host/daemon.h"
#include "missing_prefix.h"
#include "mount_point.h"
#include "setup.h"

/*
 * How long the mount waits for the first health check of the store's other servers. A server that
 * takes longer starts to get requests later, once it has passed the check.
 */
#define SERVER_PROBE_WAIT (2 * SEC)

static void warn_of_waiting_files(const struct mount *mount)
{
	struct cache_status status;

	cache_status(mount->cache, &status);
	if (status.waiting_files)
		log_warn("files that still wait for the store: %" PRIu64 "; mount again within the "
			 "hour, or see \"s3rdmafs recover\"",
			 status.waiting_files);
}

static enum commit_mode commit_mode_of(const struct options *options)
{
	if (options->read_only)
		return COMMIT_NOTHING;
	return options->commit_in_background ? COMMIT_BACKGROUND : COMMIT_AT_CLOSE;
}

/* Send what commit=background has queued. If the store is down, that stays for the next mount. */
static int finish_queue(const struct mount *mount, struct err *err)
{
	struct journal *journal = cache_journal(mount->cache);
	int ret = journal_wait(journal, "", JOURNAL_UNLESS_STALLED);
	struct journal_status left;

	journal_status(journal, &left);
	if (left.changes)
		return err_set(err, -EIO,
			       "changes that are not stored yet: %" PRIu64 "; the next mount with "
			       "this cache_dir stores them",
			       left.changes);
	return ret ? err_set(err, ret, "not every queued change was stored: %s", strerror(-ret))
		   : 0;
}

/* Connect to the store, and put in @options the origin that the cache is to use for it. */
static int open_store(struct mount *mount, struct options *options, struct err *err)
{
	int ret;

	if (origin_history_load(&options->disk, &mount->origins))
		return err_nomem(err);
	options->s3.preferred_endpoints = origin_preferred_endpoints(mount->origins);
	ret = s3_open(&options->s3, &mount->s3, err);
	if (!ret) {
		options->disk.origin =
			origin_choose(mount->origins, s3_compared_endpoints(mount->s3).same_store);
		if (options->disk.origin)
			return 0;
		s3_close(mount->s3);
		ret = err_nomem(err);
	}
	origin_history_free(mount->origins);
	return ret;
}

static void record_origin(const struct mount *mount)
{
	struct s3_compared_endpoints compared = s3_compared_endpoints(mount->s3);

	origin_record(mount->origins, compared.same_store, compared.other_store);
}

static int start_leases(struct mount *mount, struct err *err)
{
	int ret = options_why_local_locks(mount->options)
			  ? 0
			  : lease_table_create(s3_store(mount->s3), mount->options->lease_term,
					       &mount->leases);

	if (ret)
		return err_set(err, ret, "cannot start a thread: %s", strerror(-ret));
	s3_set_write_gate(mount->s3, lease_table_gate(mount->leases));
	return 0;
}

/* Create the layers from the bottom up, serve the mount, and destroy them in reverse order. */
static int serve(struct mount *mount, struct options *options,
		 const struct mount_table_entry *mount_point, struct err *err)
{
	int ret = open_store(mount, options, err), unsaved;
	struct err late;

	if (ret)
		return ret;
	ret = mount_negotiate_rdma(mount, err) ?: start_leases(mount, err);
	if (!ret)
		ret = mount_create_cache(mount, commit_mode_of(options), err);
	if (ret)
		goto out_s3;
	ret = mount_create_namespace(mount, err);
	if (ret)
		goto out_cache;
	ret = direct_server_create(s3_fabric(mount->s3), mount->options->direct_mem,
				   &mount->direct);
	if (ret) {
		ret = err_set(err, ret, "cannot start the direct path: %s", strerror(-ret));
		goto out_ns;
	}

	warn_if_prefix_is_missing(mount);
	s3_use_all_servers(mount->s3, mount->options->read_only, SERVER_PROBE_WAIT);
	record_origin(mount);
	if (!mount->options->read_only) {
		cache_abort_leftovers(mount->cache);
		ns_resume(mount->ns);
	}
	ret = mount_point_clear_dead(mount_point, err) ?: session_run(mount, err);
	unsaved = ns_close_all(mount->ns, mount->ended_without_unmount);
	if (!ret && unsaved)
		ret = err_set(err, unsaved, "not every open file was stored: %s",
			      strerror(-unsaved));
	if (!ret)
		ret = finish_queue(mount, err);
	else if (finish_queue(mount, &late))
		log_error("%s", late.msg);
	lease_table_stop(mount->leases);
	cache_await_aborts(mount->cache);
	warn_of_waiting_files(mount);
	/* More servers may have passed their health checks since the start. */
	record_origin(mount);
	/*
	 * Cancelling is safe now: only prefetches, direct reads and aborts of multipart uploads can
	 * still be in progress.
	 */
	s3_cancel_all(mount->s3);
	direct_server_destroy(mount->direct);
out_ns:
	ns_destroy(mount->ns);
out_cache:
	cache_destroy(mount->cache);
out_s3:
	lease_table_destroy(mount->leases);
	s3_close(mount->s3);
	origin_history_free(mount->origins);
	return ret;
}

static int check_options(const struct options *options, struct err *err)
{
	struct err cause;

	if (mount_check_memory(options, &cause))
		return err_set(err, -ENOMEM, "%s; " MOUNT_MEMORY_ADVICE, cause.msg);
	return 0;
}

int mount_run(const struct options *given, struct err *err)
{
	struct options options = *given;
	struct mount mount = { .options = &options, .ready_fd = -1 };
	struct mount_table_entry mount_point = { 0 };
	struct disk_dir disk_dir;
	int ret = check_options(given, err) ?: mount_point_check(given, &mount_point, err);

	options.mountpoint = mount_point.path;
	if (!ret)
		ret = disk_dir_prepare(&options, &disk_dir, err);
	if (ret || options.fake)
		return ret;
	signal(SIGPIPE, SIG_IGN);
	/*
	 * If a spill file (unsaved data on local disk) reaches RLIMIT_FSIZE, the write should fail
	 * as on a full disk, and not kill the daemon.
	 */
	signal(SIGXFSZ, SIG_IGN);
	daemon_limit_heap();
	daemon_prepare_descriptors();
	if (!options.foreground)
		ret = daemon_fork(&mount.ready_fd, err);
	if (ret)
		return ret;
	mount.calls.top = top_create();
	if (!mount.calls.top)
		return err_nomem(err);
	ret = serve(&mount, &options, &mount_point, err);
	top_destroy(mount.calls.top);
	return ret;
}
