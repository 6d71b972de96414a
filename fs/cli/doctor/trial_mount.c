#include "trial_mount.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fuse/kernel_mount.h"

/*
 * Mount and unmount at once. No requests are served, which is harmless because no program knows of
 * @path. Return: as for kernel_mount().
 */
static const char *try_mount(const char *path, bool allow_other, struct err *err)
{
	static const struct fuse_lowlevel_ops no_ops;
	char *argv[] = { "s3rdmafs", "-osubtype=s3rdmafs", "-oallow_other" };
	struct fuse_args args = FUSE_ARGS_INIT(allow_other ? 3 : 2, argv);
	struct fuse_session *session = fuse_session_new(&args, &no_ops, sizeof(no_ops), NULL);
	const char *advice;

	fuse_opt_free_args(&args);
	if (!session)
		return err_set(err, "free some memory", "cannot start a FUSE session");
	advice = kernel_mount(session, path, allow_other, err);
	if (!advice)
		fuse_session_unmount(session);
	fuse_session_destroy(session);
	return advice;
}

bool check_fuse(struct doctor *doctor)
{
	bool allow_other = doctor->options->allow_other;
	struct doctor_report *report = &doctor->report;
	const char *tmp = getenv("TMPDIR"), *advice;
	char path[PATH_MAX];
	struct err err;

	tmp = tmp && *tmp ? tmp : P_tmpdir;
	snprintf(path, sizeof(path), "%s/s3rdmafs-doctor-XXXXXX", tmp);
	if (!mkdtemp(path)) {
		err_from_errno(&err, "cannot make a directory in \"%s\"", tmp);
		report_line(report, GRADE_WARN, "no mount was tried: %s", err.msg);
		report_advice("set TMPDIR to a directory that you can write");
		return false;
	}
	advice = try_mount(path, allow_other, &err);
	rmdir(path);
	if (advice) {
		report_line(report, GRADE_FAIL, "%s", err.msg);
		report_advice("%s", advice);
		return false;
	}
	report_line(report, GRADE_OK, "a trial mount%s worked, with libfuse %s%s",
		    allow_other ? " with allow_other" : "", fuse_pkgversion(),
		    fusermount_is_on_path() ? "" : "; there is no " FUSERMOUNT ", so use umount");
	return true;
}
