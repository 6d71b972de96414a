/*
 * Unlike umount(8), this command reports whether everything was stored. The daemon can be queried
 * only through its mount, so the command waits for the remaining commits first, and unmounts
 * afterwards.
 */
#include "command.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "busy_processes.h"
#include "cli/arguments.h"
#include "cli/progress_bar.h"
#include "cli/sync/command.h"
#include "control/client.h"
#include "fuse/kernel_mount.h"
#include "process/identity.h"

#define POLL_MSEC 50
#define LINE_PERIOD (5 * SEC)
#define EXIT_WAIT_MSEC 10000

/*
 * How long to keep retrying a busy mount. It can be busy for just a moment, because the kernel
 * sends the release of a closed file asynchronously, or because somebody is running "s3rdmafs
 * status".
 */
#define BUSY_RETRY_TIME SEC

/*
 * How long to wait for a mount that no longer answers to disappear by itself. When a signal stops
 * the daemon, it first closes its FUSE connection, and then unmounts whatever is on the path. If we
 * unmounted between those two steps, the daemon could unmount some other filesystem on that path.
 */
#define SELF_UNMOUNT_WAIT (500 * MSEC)

struct umount_job {
	struct mount_table_entry entry;
	json_t *report; /* the latest status report */
	struct progress_bar bar;
	/* We have already asked the daemon to retry the commits that an outage had deferred. */
	bool retried;
	uint64_t sent_before;
	int64_t logged_at; /* when progress was last logged; 0 if there has been no wait */
};

static uint64_t bytes_sent(const json_t *report)
{
	return report_number(report, "rdma_put_bytes") + report_number(report, "http_put_bytes");
}

static uint64_t bytes_to_send(const json_t *report)
{
	return report_number(report, "dirty_bytes") + report_number(report, "queued_bytes");
}

/* A queue that the store has not taken for a whole time-out is left to the next mount. */
static bool is_storing(const json_t *report)
{
	return report_number(report, "background_changes") ||
	       (report_number(report, "queued_changes") &&
		!json_is_true(json_object_get(report, "queue_stalled")));
}

static void log_progress(const struct umount_job *job)
{
	const json_t *report = job->report;
	bool recent_error =
		time(NULL) - report_number(report, "last_error_at") <= LINE_PERIOD / SEC;

	log_info("waiting for %s to be stored; %s sent so far%s%s",
		 size_text(bytes_to_send(report)).text,
		 size_text(bytes_sent(report) - job->sent_before).text, recent_error ? "; " : "",
		 recent_error ? report_text(report, "last_error") : "");
}

static void show_progress(struct umount_job *job)
{
	if (!job->logged_at) {
		job->sent_before = bytes_sent(job->report);
		job->bar.total = bytes_to_send(job->report);
	}
	if (!job->logged_at || clock_now() - job->logged_at >= LINE_PERIOD) {
		progress_bar_hide(&job->bar);
		log_progress(job);
		job->logged_at = clock_now();
	}
	progress_bar_update(&job->bar, bytes_sent(job->report) - job->sent_before);
}

static int explain_busy(const struct umount_job *job, struct err *err)
{
	struct strbuf processes = { 0 };

	busy_processes_describe(job->entry.device, &processes);
	err_format(err, "\"%s\" is still mounted, as it is in use by %s, with %s unsaved; %s",
		   job->entry.path,
		   processes.len ? processes.data : "another user, a container or a mount below it",
		   report_size(job->report, "dirty_bytes").text, "end that use and try again");
	strbuf_free(&processes);
	return -EBUSY;
}

/*
 * Fetch a new status report. Return: -ENOTCONN if the daemon has died or the mount has gone. On any
 * failure, the previous report is kept.
 */
static int refresh(struct umount_job *job, struct err *err)
{
	json_t *report = NULL;
	int ret = control_fetch_status_as_owner(&job->entry, &report, err);

	if (!mount_is_still_there(&job->entry))
		ret = -ENOTCONN;
	json_decref(ret ? report : job->report);
	job->report = ret ? job->report : report;
	return ret;
}

/*
 * Ask the daemon to retry the commits that an outage has deferred. This is done in a child process,
 * because sync_path() may switch permanently to the user who owns the mount. The outcome shows in
 * the next status report.
 */
static void retry_waiting_files(struct umount_job *job)
{
	pid_t child;

	log_info("trying once more to store the files that wait for the store");
	job->retried = true;
	child = fork();
	if (!child)
		_exit(sync_path(job->entry.path, true, &(struct err){ "" }) != 0);
	if (child > 0)
		waitpid(child, NULL, 0);
}

/*
 * Wait for background commits, and unmount. A file that is open for writing counts as busy even if
 * the kernel would allow the unmount, as it does when the writer uses a bind mount.
 */
static int drain_and_unmount(struct umount_job *job, struct err *err)
{
	for (int64_t deadline = clock_now() + BUSY_RETRY_TIME;; poll(NULL, 0, POLL_MSEC)) {
		int ret = refresh(job, err);

		if (ret)
			return ret;
		if (is_storing(job->report)) {
			show_progress(job);
			deadline = clock_now() + BUSY_RETRY_TIME;
			continue;
		}
		progress_bar_hide(&job->bar);
		if (report_number(job->report, "waiting_files") && !job->retried) {
			retry_waiting_files(job);
			deadline = clock_now() + BUSY_RETRY_TIME;
			continue;
		}
		ret = report_number(job->report, "writers")
			      ? -EBUSY
			      : kernel_unmount(job->entry.path, false, err);
		if (ret != -EBUSY)
			return ret ? err_wrap(err, ret, "cannot unmount \"%s\"", job->entry.path)
				   : 0;
		if (clock_now() >= deadline)
			return explain_busy(job, err);
	}
}

/*
 * Wait for the daemon to exit. If the daemon runs in another PID namespace, @pid may belong to an
 * unrelated process in ours, so check the process's name first.
 */
static void await_exit(pid_t pid)
{
	struct pollfd daemon = { .fd = (int)syscall(SYS_pidfd_open, pid, 0), .events = POLLIN };
	char name[PROCESS_NAME_SIZE];

	if (daemon.fd < 0)
		return;
	if (process_name(pid, name) && strstr(name, "s3rdmafs") &&
	    !poll(&daemon, 1, EXIT_WAIT_MSEC))
		log_info("the daemon (%d) goes on, for a bind mount, a container or requests that "
			 "have yet to time out",
			 pid);
	close(daemon.fd);
}

static void warn_of_kept_changes(const json_t *report)
{
	long long kept = report_number(report, "kept_files");

	if (kept)
		log_warn("%lld %s kept on this host (%s); see \"s3rdmafs recover %s\"", kept,
			 kept == 1 ? "change is" : "changes are",
			 report_size(report, "kept_bytes").text, report_text(report, "kept_dir"));
}

static int report_outcome(const struct umount_job *job, struct err *err)
{
	long long failed = report_unstored(job->report),
		  waiting = report_number(job->report, "waiting_files"),
		  queued = report_number(job->report, "queued_changes");

	await_exit((pid_t)report_number(job->report, "pid"));
	warn_of_kept_changes(job->report);
	if (queued)
		return err_set(err, -EIO,
			       "unmounted, but %lld %s still queued for the store; the next mount "
			       "with this cache_dir goes on trying",
			       queued, queued == 1 ? "change is" : "changes are");
	if (waiting)
		return err_set(err, -EIO,
			       "unmounted, but %lld %s for the store; a mount within the hour goes "
			       "on trying",
			       waiting, waiting == 1 ? "file still waits" : "files still wait");
	if (failed)
		return err_set(err, -EIO,
			       "unmounted, but %lld %s not stored since the mount began. The last "
			       "was %s",
			       failed, failed == 1 ? "file was" : "files were",
			       report_text(job->report, "last_failed_file"));
	if (job->logged_at || job->retried)
		log_info("all is stored");
	return 0;
}

static bool vanishes(const struct mount_table_entry *entry)
{
	for (int64_t deadline = clock_now() + SELF_UNMOUNT_WAIT; mount_is_still_there(entry);
	     poll(NULL, 0, POLL_MSEC))
		if (clock_now() >= deadline)
			return false;
	return true;
}

static int clear_dead(const struct umount_job *job, struct err *err)
{
	const char *path = job->entry.path;
	int ret;

	if (vanishes(&job->entry)) {
		await_exit((pid_t)report_number(job->report, "pid"));
		return err_set(
			err, -ECANCELED,
			"\"%s\" was unmounted by other means; the log says if all was stored",
			path);
	}
	if (job->entry.kind != MOUNTED_OURS && !job->report)
		return err_set(err, -ENOTTY,
			       "\"%s\" is a dead FUSE mount, but may not be ours; use umount",
			       path);
	ret = kernel_unmount(path, true, err);
	if (ret)
		return err_wrap(err, ret, "cannot unmount \"%s\", whose daemon has died", path);
	if (job->logged_at)
		return err_set(err, -EIO, "unmounted, but the daemon died before all was stored");
	log_warn("cleared \"%s\", whose daemon had died; files that were open then are as last "
		 "stored",
		 path);
	return 0;
}

/* Return: -ENOTTY or -ENOENT if there is no s3rdmafs mount at @path. */
static int unmount(struct umount_job *job, const char *path, struct err *err)
{
	int ret = mount_table_find(path, &job->entry);

	if (ret)
		return err_set(err, ret, "\"%s\": %s", path, strerror(-ret));
	if (job->entry.kind == MOUNTED_OTHER)
		return err_set(err, -ENOTTY, "\"%s\" is not an s3rdmafs mount point", path);
	if (chdir("/")) /* our own working directory might keep the mount busy */
		return err_sys(err, "/");
	ret = drain_and_unmount(job, err);
	progress_bar_hide(&job->bar);
	if (ret == -ENOTCONN)
		return clear_dead(job, err);
	return ret ?: report_outcome(job, err);
}

static int run_umount(int argc, char *const *argv)
{
	struct umount_job job = { .bar.label = "storing" };
	bool if_mounted = false;
	const struct command_flag flags[] = { { "--if-mounted", &if_mounted }, { 0 } };
	const char *path;
	struct err err;
	int ret;

	/* Finish unmounting even if our output goes to a pipe that has been closed. */
	signal(SIGPIPE, SIG_IGN);
	if (arguments_parse_mount_point("umount", argc, argv, flags, &path, &err)) {
		arguments_log_error("umount", &err);
		return EXIT_FAILURE;
	}
	ret = unmount(&job, path, &err);
	json_decref(job.report);
	if (!ret || (if_mounted && (ret == -ENOTTY || ret == -ENOENT)))
		return EXIT_SUCCESS;
	log_error("%s", err.msg);
	return EXIT_FAILURE;
}

const struct command umount_command = {
	.name = "umount",
	.alias = "unmount",
	.usage = USAGE_LINES("[--if-mounted] MOUNTPOINT"),
	.summary = "wait until everything is stored, and unmount",
	.help = "Wait until every file is stored in the bucket, and then unmount. This fails if\n"
		"a file could not be stored, or if a program is still using the mount. It also\n"
		"clears a mount whose daemon has died.\n"
		"\n"
		"  --if-mounted           succeed if no bucket is mounted there\n"
		"  --help, -h             print this help and exit\n"
		"\n"
		"Example:\n"
		"    s3rdmafs umount /mnt/data\n",
	.run = run_umount,
};
