#include "command.h"

#include <inttypes.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "control/client.h"
#include "control/ioctl.h"

int sync_path(const char *path, bool few_retries, struct err *err)
{
	struct sync_args sync = { .few_retries = few_retries };
	int fd = control_open(path, err), ret;

	if (fd < 0)
		return fd;
	ret = control_ioctl(fd, path, SYNC_IOCTL, &sync, err);
	close(fd);
	if (ret || !sync.unstored)
		return ret;
	return err_set(err, -EIO,
		       "\"%s\": %" PRIu64 " %s not in the bucket; see \"s3rdmafs recover\"", path,
		       sync.unstored, sync.unstored == 1 ? "file is" : "files are");
}

static int sync_patiently(const char *path, struct err *err)
{
	return sync_path(path, false, err);
}

static int run_sync(int argc, char *const *argv)
{
	return arguments_run_on_each_path("sync", argc, argv, sync_patiently);
}

const struct command sync_command = {
	.name = "sync",
	.usage = USAGE_LINES("PATH..."),
	.summary = "wait until closed files are in the bucket",
	.help = "Wait until every file that has been closed at or below each PATH is in the\n"
		"bucket. This fails if one of them could not be stored. Each PATH is a file or a\n"
		"directory on a mount.\n"
		"\n"
		"  --help, -h             print this help and exit\n"
		"\n"
		"Example:\n"
		"    s3rdmafs sync /mnt/data/checkpoints\n",
	.run = run_sync,
};
