#include "mount_point.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/log.h"
#include "control/client.h"
#include "fuse/kernel_mount.h"

#define INIT_WAIT_MSEC 2000
#define FUSE_DEVICE_NUMBER makedev(10, 229)

/*
 * Whether @fd is a FUSE device that has just been mounted: if so, the kernel's INIT request is
 * waiting to be read from it.
 */
static bool is_fresh_connection(int fd)
{
	struct pollfd init = { .fd = fd, .events = POLLIN };
	struct stat st;

	return fd > STDERR_FILENO && fstat(fd, &st) == 0 && S_ISCHR(st.st_mode) &&
	       st.st_rdev == FUSE_DEVICE_NUMBER && poll(&init, 1, INIT_WAIT_MSEC) > 0 &&
	       init.revents == POLLIN;
}

static int check_passed_fd(const char *mountpoint, int fd, struct err *err)
{
	if (!is_fresh_connection(fd))
		return err_set(err, -EBADF,
			       "%s is no fresh FUSE connection; the parent must open " FUSE_DEVICE
			       ", mount it, and pass it on as descriptor 3 or above",
			       mountpoint);
	if (fcntl(fd, F_SETFD, FD_CLOEXEC) || fcntl(fd, F_SETFL, 0))
		return err_sys(err, "%s", mountpoint);
	return 0;
}

static int refuse(const char *mountpoint, int error, const char *advice, struct err *err)
{
	return err_set(err, error, "mount point \"%s\": %s; %s", mountpoint, strerror(-error),
		       advice);
}

static int refuse_already_mounted(const struct mount_table_entry *entry, struct err *err)
{
	return err_set(err, -EBUSY,
		       "a bucket is already mounted on \"%s\"; run \"s3rdmafs umount\" first",
		       entry->path);
}

static int check_daemon_is_dead(const struct mount_table_entry *entry, struct err *err)
{
	json_t *report = NULL;
	int ret = control_fetch_status_as_owner(entry, &report, err);

	json_decref(report);
	if (ret == -ENOTCONN)
		return 0;
	if (ret == -ETIME)
		return ret;
	return refuse_already_mounted(entry, err);
}

/* The check on permissions and ownership is the same as fusermount3 makes. */
static int check_directory(const struct mount_table_entry *entry, struct err *err)
{
	const char *path = entry->path;
	struct stat st;

	if (entry->kind == MOUNTED_OURS)
		return check_daemon_is_dead(entry, err);
	if (stat(path, &st))
		return refuse(path, -errno, "unmount what is there, or use another directory", err);
	if (!S_ISDIR(st.st_mode))
		return refuse(path, -ENOTDIR, "give a directory", err);
	if (geteuid() &&
	    (access(path, W_OK | X_OK) || ((st.st_mode & S_ISVTX) && st.st_uid != getuid())))
		return refuse(path, -EACCES, "use a directory of your own, or mount as root", err);
	return 0;
}

static int check_device(struct err *err)
{
	struct err cause;
	const char *advice = fuse_device_try_open(&cause);

	return advice ? err_set(err, -ENODEV, "%s; %s", cause.msg, advice) : 0;
}

int mount_point_check(const struct options *options, struct mount_table_entry *out, struct err *err)
{
	const char *mountpoint = options->mountpoint;
	int ret;

	if (options->passed_fd >= 0) {
		*out = (struct mount_table_entry){ 0 };
		snprintf(out->path, sizeof(out->path), "%s", mountpoint);
		return check_passed_fd(mountpoint, options->passed_fd, err);
	}
	ret = mount_table_find(mountpoint, out);
	if (ret)
		return refuse(mountpoint, ret,
			      ret == -ENOENT ? "make it with mkdir" : "use another directory", err);
	return check_directory(out, err) ?: check_device(err);
}

int mount_point_clear_dead(const struct mount_table_entry *entry, struct err *err)
{
	struct statfs fs;
	int ret;

	if (entry->kind != MOUNTED_OURS || !mount_is_still_there(entry))
		return 0;
	/*
	 * Make sure that the mount is still dead. A live mount may have replaced it and been given
	 * the same device number, which mount_is_still_there() cannot detect.
	 */
	if (statfs(entry->path, &fs) == 0 || errno != ENOTCONN)
		return refuse_already_mounted(entry, err);
	log_warn("replacing the mount on \"%s\", whose daemon has died", entry->path);
	ret = kernel_unmount(entry->path, true, err);
	return ret ? err_wrap(err, ret, "cannot clear \"%s\"", entry->path) : 0;
}
