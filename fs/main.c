/* s3rdmafs: choose the command, and report how it went. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/signals.h"
#include "config.h"
#include "doctor/command.h"
#include "status.h"
#include "warm/command.h"

static const char usage[] =
	"Usage: s3rdmafs s3://BUCKET[/PREFIX] MOUNTPOINT [-f] [-o OPTION,...]\n"
	"       s3rdmafs status [--json] MOUNTPOINT\n"
	"       s3rdmafs doctor s3://BUCKET[/PREFIX] [-o OPTION,...]\n"
	"       s3rdmafs warm PATH...\n"
	"\n"
	"Mount an S3 bucket. Data moves by RDMA where the server can, and else by HTTP.\n"
	"Keys come from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.\n"
	"Unmount with \"fusermount3 -u MOUNTPOINT\".\n"
	"doctor tries all that a mount needs, and exits with 0 if one would work.\n"
	"warm fetches files and trees of a mount into its cache_dir.\n"
	"\n"
	"  -f                   stay in the foreground, and log to standard error\n";

static int mount_command(int argc, char *const *argv, struct err *err)
{
	struct options options;
	int ret = options_parse(argc, argv, OPTIONS_MOUNT, &options, err);

	if (!ret) {
		log_init("s3rdmafs", options.log_level);
		ret = mount_run(&options, err);
	}
	options_free(&options);
	return ret;
}

int main(int argc, char **argv)
{
	const char *command = argc > 1 ? argv[1] : "";
	struct err err;
	int ret = 0;

	signals_init();
	if (strcmp(command, "doctor") == 0)
		return doctor_command(argc - 2, argv + 2);
	if (strcmp(command, "warm") == 0)
		return warm_command(argc - 2, argv + 2);
	if (strcmp(command, "--help") == 0 || strcmp(command, "-h") == 0)
		fputs(usage, stdout), options_describe(stdout);
	else if (strcmp(command, "--version") == 0)
		puts("s3rdmafs " S3RDMAFS_VERSION);
	else if (strcmp(command, "status") == 0)
		ret = status_command(argc - 2, argv + 2, &err);
	else
		ret = mount_command(argc - 1, argv + 1, &err);
	if (ret)
		log_error("%s", err.msg);
	return ret ? EXIT_FAILURE : EXIT_SUCCESS;
}
