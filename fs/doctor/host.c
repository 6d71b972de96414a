/* What the kernel lets this user do. Only a real mount can tell about FUSE. */
#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "checks.h"

#define FUSE_DEVICE "/dev/fuse"
#define FUSE_CONF "/etc/fuse.conf"
#define FUSE_HELPER "fusermount3"

static void on_fuse_log(enum fuse_log_level level, const char *fmt, va_list args)
{
	struct err text;

	vsnprintf(text.msg, sizeof(text.msg), fmt, args);
	log_debug("%.*s", (int)strcspn(text.msg, "\n"), text.msg);
}

/* Nobody knows of @path, so nobody waits for the requests that go unanswered. */
static bool can_mount_on(const char *path, bool allow_other)
{
	static const struct fuse_lowlevel_ops no_ops;
	char *argv[] = { "s3rdmafs", "-osubtype=s3rdmafs", "-oallow_other" };
	struct fuse_args args = FUSE_ARGS_INIT(allow_other ? 3 : 2, argv);
	struct fuse_session *session;
	bool mounted;

	fuse_set_log_func(on_fuse_log);
	session = fuse_session_new(&args, &no_ops, sizeof(no_ops), NULL);
	fuse_opt_free_args(&args);
	if (!session)
		return false;
	mounted = fuse_session_mount(session, path) == 0;
	if (mounted)
		fuse_session_unmount(session);
	fuse_session_destroy(session);
	return mounted;
}

/* Return: 0; -EPERM if the mount failed; or -ENOTDIR if there was nowhere to try. */
static int try_mount(bool allow_other, struct err *err)
{
	const char *tmp = getenv("TMPDIR");
	char path[PATH_MAX];
	bool mounted;

	tmp = tmp && *tmp ? tmp : P_tmpdir;
	snprintf(path, sizeof(path), "%s/s3rdmafs-doctor-XXXXXX", tmp);
	if (!mkdtemp(path)) {
		err_from_errno(err, "cannot make a directory in \"%s\"", tmp);
		return -ENOTDIR;
	}
	mounted = can_mount_on(path, allow_other);
	rmdir(path);
	return mounted ? 0 : -EPERM;
}

static bool has_helper(void)
{
	const char *variable = getenv("PATH");
	char path[PATH_MAX];

	for (const char *dir = variable ? variable : "/usr/bin:/bin"; *dir; dir += *dir == ':') {
		int len = strcspn(dir, ":");

		snprintf(path, sizeof(path), "%.*s/" FUSE_HELPER, len, dir);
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

/* Return: what to do about the obstacle that is then in @err, or NULL if none can be seen. */
static const char *find_obstacle(bool allow_other, struct err *err)
{
	int fd = open(FUSE_DEVICE, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		return err_sys(err, "cannot open " FUSE_DEVICE) == -EACCES
			       ? "run as root, or have " FUSE_DEVICE " given mode 666"
			       : "run \"modprobe fuse\"; give a container --device " FUSE_DEVICE;
	close(fd);
	if (geteuid() == 0)
		return NULL;
	if (!has_helper()) {
		err_format(err, FUSE_HELPER " is not on PATH");
		return "install the package fuse3";
	}
	if (allow_other && !users_may_allow_others()) {
		err_format(err, "only root may use allow_other");
		return "add a line \"user_allow_other\" to " FUSE_CONF;
	}
	return NULL;
}

bool check_fuse(struct doctor *doctor)
{
	bool allow_other = doctor->options->allow_other;
	struct report *report = &doctor->report;
	struct err err;
	int ret = try_mount(allow_other, &err);
	const char *advice = ret ? find_obstacle(allow_other, &err) : NULL;

	if (advice) {
		report_line(report, GRADE_FAIL, "%s", err.msg);
	} else if (ret == -EPERM) {
		report_line(report, GRADE_FAIL,
			    FUSE_DEVICE " opens, but a trial mount was refused");
		advice = geteuid() ? "check that " FUSE_HELPER " is setuid root, and may mount here"
				   : "give a container --cap-add SYS_ADMIN, and let AppArmor allow "
				     "mounts";
	} else if (ret) {
		report_line(report, GRADE_WARN, FUSE_DEVICE " opens, but no mount was tried: %s",
			    err.msg);
		advice = "set TMPDIR to a directory that you can write";
	} else {
		report_line(report, GRADE_OK, "a trial mount%s worked, with libfuse %s%s",
			    allow_other ? " with allow_other" : "", fuse_pkgversion(),
			    has_helper() ? "" : "; there is no " FUSE_HELPER ", so use umount");
	}
	if (advice)
		report_advice("%s", advice);
	return !ret;
}
