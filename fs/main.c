/* s3rdmafs: choose the command, and report how it went. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/signals.h"
#include "base/spelling.h"
#include "config.h"
#include "doctor/command.h"
#include "mount.h"
#include "status/command.h"
#include "umount/command.h"
#include "warm/command.h"

static const char usage[] =
	"Usage: s3rdmafs s3://BUCKET[/PREFIX] MOUNTPOINT [-f] [-o OPTION,...]\n"
	"       s3rdmafs umount [--if-mounted] MOUNTPOINT\n"
	"       s3rdmafs status [--json | --prometheus] [--watch] MOUNTPOINT\n"
	"       s3rdmafs doctor s3://BUCKET[/PREFIX] [-o OPTION,...]\n"
	"       s3rdmafs warm PATH...\n"
	"\n"
	"Mount an S3 bucket. Data moves by RDMA where the server can, and else by HTTP.\n"
	"Keys are found as the AWS tools find them. BUCKET and BUCKET:PREFIX are sources\n"
	"too, and MOUNTPOINT may be /dev/fd/N.\n"
	"umount waits until all is stored, and fails if anything was not. It also\n"
	"clears a mount whose daemon has died.\n"
	"doctor tries all that a mount needs, and exits with 0 if one would work.\n"
	"warm fetches files and trees of a mount into its cache_dir.\n"
	"\n"
	"  -f                     stay in the foreground, and log to standard error\n"
	"  --help                 print this and exit\n"
	"  --version              print the version and exit\n";

static int mount_command(int argc, char *const *argv, enum options_use use, struct err *err)
{
	struct options options;
	int ret = options_parse(argc, argv, use, &options, err);

	if (!ret) {
		log_init("s3rdmafs", options.log_level);
		ret = mount_run(&options, err);
	}
	options_free(&options);
	return ret;
}

static bool has_argument(int argc, char *const *argv, const char *brief, const char *full)
{
	for (int i = 1; i < argc; i++)
		if (strcmp(argv[i], brief) == 0 || strcmp(argv[i], full) == 0)
			return true;
	return false;
}

static void print_help(void)
{
	fputs(usage, stdout);
	options_describe(stdout);
}

/* Any word could be a bucket's name, so this is only a guess, once it has failed as one. */
static void suggest_command(const char *word, struct err *err)
{
	static const char *const commands[] = { "doctor", "status", "umount", "warm" };
	struct spelling spelling = { .typed = word };
	struct err cause = *err;

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		spelling_consider(&spelling, commands[i]);
	if (strcmp(word, "mount") == 0)
		err_format(err, "%s; mounting needs no command, so leave out \"mount\"", cause.msg);
	else if (spelling.nearest)
		err_format(err, "%s; or did you mean the command %s?", cause.msg, spelling.nearest);
}

int main(int argc, char **argv)
{
	const char *command = argc > 1 ? argv[1] : "";
	struct err err;
	int ret = 0;

	signals_init();
	log_init("s3rdmafs", LOG_LEVEL_INFO);
	if (has_argument(argc, argv, "-h", "--help"))
		print_help();
	else if (has_argument(argc, argv, "-V", "--version"))
		puts("s3rdmafs " S3RDMAFS_VERSION);
	else if (skip_prefix(program_invocation_short_name, "mount."))
		ret = mount_command(argc - 1, argv + 1, OPTIONS_HELPER, &err);
	else if (strcmp(command, "doctor") == 0)
		return doctor_command(argc - 2, argv + 2);
	else if (strcmp(command, "warm") == 0)
		return warm_command(argc - 2, argv + 2);
	else if (strcmp(command, "status") == 0)
		ret = status_command(argc - 2, argv + 2, &err);
	else if (strcmp(command, "umount") == 0 || strcmp(command, "unmount") == 0)
		ret = umount_command(argc - 2, argv + 2, &err);
	else if ((ret = mount_command(argc - 1, argv + 1, OPTIONS_MOUNT, &err)))
		suggest_command(command, &err);
	if (ret)
		log_error("%s", err.msg);
	return ret ? EXIT_FAILURE : EXIT_SUCCESS;
}
