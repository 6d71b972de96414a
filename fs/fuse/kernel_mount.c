#include "kernel_mount.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"

#define FUSE_CONF "/etc/fuse.conf"

const char *fuse_device_try_open(struct err *err)
{
	int fd = open(FUSE_DEVICE, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		return err_sys(err, "cannot open " FUSE_DEVICE) == -EACCES
			       ? "run as root, or have " FUSE_DEVICE " given mode 666"
			       : "run \"modprobe fuse\"; give a container --device " FUSE_DEVICE;
	close(fd);
	return NULL;
}

bool fusermount_is_on_path(void)
{
	const char *variable = getenv("PATH");
	char path[PATH_MAX];

	for (const char *dir = variable ? variable : "/usr/bin:/bin"; *dir; dir += *dir == ':') {
		int len = strcspn(dir, ":");

		snprintf(path, sizeof(path), "%.*s/" FUSERMOUNT, len, dir);
		if (access(path, X_OK) == 0)
			return true;
		dir += len;
	}
	return false;
}

static bool users_may_allow_others(void)
{
	FILE *file = fopen(FUSE_CONF, "re");
	char line[256], word[32];
	bool found = false;

	if (!file)
		return false;
	while (!found && fgets(line, sizeof(line), file))
		found = sscanf(line, " %31[^# \t\r\n]", word) == 1 &&
			strcmp(word, "user_allow_other") == 0;
	fclose(file);
	return found;
}

/*
 * Find out why a mount failed. On entry @err holds libfuse's message, which is replaced if a
 * clearer cause is found. Return: advice for the user.
 */
static const char *diagnose(bool allow_other, struct err *err)
{
	const char *advice = fuse_device_try_open(err);

	if (advice)
		return advice;
	if (geteuid() && !fusermount_is_on_path()) {
		err_format(err, FUSERMOUNT " is not on PATH");
		return "install the package fuse3";
	}
	if (geteuid() && allow_other && !users_may_allow_others()) {
		err_format(err, "only root may use allow_other");
		return "add a line \"user_allow_other\" to " FUSE_CONF;
	}
	err_prefix(err, FUSE_DEVICE " opens, but the mount was refused");
	return geteuid() ? "check that " FUSERMOUNT " is setuid root, and may mount here"
			 : "give a container --cap-add SYS_ADMIN, and let AppArmor allow mounts";
}

/*
 * libfuse and fusermount3 print their errors to standard error. We capture that in a memfd, so that
 * a failure can be reported as one line of our own.
 */
struct stderr_capture {
	int buffer, saved;
};

static struct stderr_capture capture_stderr(void)
{
	struct stderr_capture capture = { memfd_create("stderr", MFD_CLOEXEC),
					  fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC,
						STDERR_FILENO + 1) };

	if (capture.buffer >= 0 && capture.saved >= 0)
		dup2(capture.buffer, STDERR_FILENO);
	return capture;
}

static void restore_stderr(struct stderr_capture capture, struct err *first_line)
{
	*first_line = (struct err){ "" };
	if (capture.saved >= 0) {
		dup2(capture.saved, STDERR_FILENO);
		close(capture.saved);
	}
	if (capture.buffer < 0)
		return;
	if (pread(capture.buffer, first_line->msg, sizeof(first_line->msg) - 1, 0) > 0)
		first_line->msg[strcspn(first_line->msg, "\n")] = '\0';
	close(capture.buffer);
}

static void on_fuse_log(enum fuse_log_level level, const char *fmt, va_list args)
{
	struct err text;

	vsnprintf(text.msg, sizeof(text.msg), fmt, args);
	log_write(level <= FUSE_LOG_WARNING ? LOG_LEVEL_WARN : LOG_LEVEL_DEBUG, "%.*s",
		  (int)strcspn(text.msg, "\n"), text.msg);
}

const char *kernel_mount(struct fuse_session *session, const char *mountpoint, bool allow_other,
			 struct err *err)
{
	struct stderr_capture capture = capture_stderr();
	int ret = fuse_session_mount(session, mountpoint);

	restore_stderr(capture, err);
	fuse_set_log_func(on_fuse_log);
	if (ret)
		return diagnose(allow_other, err);
	if (*err->msg)
		log_debug("%s", err->msg);
	return NULL;
}

/*
 * An unprivileged user must unmount through fusermount3. Only its error message tells whether a
 * failure was EBUSY. Neither fusermount3 nor this program sets a locale, so the message can be
 * compared with our own strerror().
 */
static int unmount_by_fusermount(const char *mountpoint, bool lazily, struct err *err)
{
	char *argv[] = { FUSERMOUNT, lazily ? "-uz" : "-u", "--", (char *)mountpoint, NULL };
	struct stderr_capture capture = capture_stderr();
	int status = 0, ret;
	pid_t child;

	ret = posix_spawnp(&child, FUSERMOUNT, NULL, NULL, argv, environ);
	if (!ret && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
		ret = errno;
	restore_stderr(capture, err);
	if (ret)
		return err_set(err, -EPERM, FUSERMOUNT ": %s", strerror(ret));
	return !status ? 0 : strstr(err->msg, strerror(EBUSY)) ? -EBUSY : -EPERM;
}

int kernel_unmount(const char *mountpoint, bool lazily, struct err *err)
{
	if (umount2(mountpoint, UMOUNT_NOFOLLOW | (lazily ? MNT_DETACH : 0)) == 0)
		return 0;
	return errno == EPERM ? unmount_by_fusermount(mountpoint, lazily, err)
			      : err_sys(err, "umount");
}
