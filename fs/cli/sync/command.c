#include "command.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/arguments.h"
#include "control/client.h"
#include "control/ioctl.h"

int sync_path(const char *path, bool in_haste, struct err *err)
{
	struct sync_args sync = { .in_haste = in_haste };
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

int sync_command(int argc, char *const *argv)
{
	int first = command_find_paths("sync", argc, argv), status = EXIT_SUCCESS;

	if (first < 0)
		return EXIT_USAGE;
	for (int i = first; i < argc; i++) {
		struct err err;

		if (sync_path(argv[i], false, &err)) {
			log_error("%s", err.msg);
			status = EXIT_FAILURE;
		}
	}
	return status;
}
