#include "command.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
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

static int run_sync(int argc, char *const *argv)
{
	struct err err;
	int first = arguments_find_paths("sync", argc, argv, &err), status = EXIT_SUCCESS;

	if (first < 0) {
		arguments_log_error("sync", &err);
		return EXIT_USAGE;
	}
	for (int i = first; i < argc; i++) {
		if (sync_path(argv[i], false, &err)) {
			log_error("%s", err.msg);
			status = EXIT_FAILURE;
		}
	}
	return status;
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
