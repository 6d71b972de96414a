/* s3rdmafs: choose the command, and report how it went. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/signals.h"
#include "base/spelling.h"
#include "cli/doctor/command.h"
#include "cli/mount/lifecycle.h"
#include "cli/recover/command.h"
#include "cli/status/command.h"
#include "cli/sync/command.h"
#include "cli/umount/command.h"
#include "cli/warm/command.h"
#include "config.h"
#include "options/table.h"

static const char usage[] =
	"Usage: s3rdmafs s3://BUCKET[/PREFIX] MOUNTPOINT [-f] [-o OPTION,...]\n"
	"       s3rdmafs umount [--if-mounted] MOUNTPOINT\n"
	"       s3rdmafs status [--json | --prometheus] [--watch] MOUNTPOINT\n"
	"       s3rdmafs doctor s3://BUCKET[/PREFIX] [-o OPTION,...]\n"
	"       s3rdmafs warm PATH...\n"
	"       s3rdmafs sync PATH...\n"
	"       s3rdmafs recover [--json] PATH\n"
	"       s3rdmafs recover --store [--replace] PATH (ID... | --all)\n"
	"       s3rdmafs recover --discard PATH (ID... | --all)\n"
	"       s3rdmafs recover --extract [--replace] PATH ID FILE\n"
	"\n"
	"Mount an S3 bucket. Data moves by RDMA where the server can, and else by HTTP.\n"
	"Keys are found as the AWS tools find them. BUCKET and BUCKET:PREFIX are sources\n"
	"too, and MOUNTPOINT may be /dev/fd/N.\n"
	"umount waits until all is stored, and fails if anything was not. It also\n"
	"clears a mount whose daemon has died.\n"
	"doctor tries all that a mount needs, and exits with 0 if one would work.\n"
	"warm fetches files and trees of a mount into its cache_dir.\n"
	"sync returns when all that has been closed below PATH is in the bucket.\n"
	"recover deals with changes that could not be stored, and are kept on this host.\n"
	"Its PATH is the mount; or, without one, the cache_dir or else /var/tmp.\n"
	"\n"
	"  -f                     stay in the foreground, and log to standard error\n"
	"  --help                 print this and exit\n"
	"  --version              print the version and exit\n";

static int mount_command(int argc, char *const *argv, enum options_mode use, struct err *err)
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
	options_print_help(stdout);
}

static struct spelling nearest_command(const char *word)
{
	static const char *const commands[] = { "doctor", "recover", "status", "sync",
						"umount", "unmount", "warm" };
	struct spelling spelling = { .typed = word };

	for (size_t i = 0; i < ARRAY_SIZE(commands) && !strpbrk(word, ":/"); i++)
		spelling_consider(&spelling, commands[i]);
	return spelling;
}

/* For the type fuse.s3rdmafs, mount.fuse3 runs us so, and always says "suid" or "nosuid". */
static bool is_from_fstab(int argc, char *const *argv)
{
	return argc == 4 && strcmp(argv[2], "-o") == 0 &&
	       (strstr(argv[3], ",suid") || strstr(argv[3], ",nosuid"));
}

/*
 * A mistyped command would be taken for a bucket, and signed requests would go out, by default to
 * AWS. A word that is less like one is only guessed at, once it has failed as a bucket.
 */
static int mount_unless_mistyped(int argc, char *const *argv, struct err *err)
{
	const char *word = argc ? argv[0] : "";
	struct spelling spelling = nearest_command(word);
	struct err cause;
	int ret;

	if (spelling.nearest && spelling.distance <= 1 && !is_from_fstab(argc, argv)) {
		if (strcmp(word, "mount") == 0)
			return err_set(err, -EINVAL,
				       "mounting needs no command, so leave out \"mount\"; or give "
				       "a bucket of that name as s3://mount");
		return err_set(
			err, -EINVAL,
			"\"%s\" is no command; did you mean the command %s? Give a bucket of "
			"that name as s3://%s",
			word, spelling.nearest, word);
	}
	ret = mount_command(argc, argv, OPTIONS_MOUNT, err);
	if (!ret || !spelling.nearest)
		return ret;
	cause = *err;
	return err_set(err, ret, "%s; or did you mean the command %s?", cause.msg,
		       spelling.nearest);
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
	else if (strcmp(command, "sync") == 0)
		return sync_command(argc - 2, argv + 2);
	else if (strcmp(command, "recover") == 0)
		return recover_command(argc - 2, argv + 2);
	else if (strcmp(command, "status") == 0)
		ret = status_command(argc - 2, argv + 2, &err);
	else if (strcmp(command, "umount") == 0 || strcmp(command, "unmount") == 0)
		ret = umount_command(argc - 2, argv + 2, &err);
	else
		ret = mount_unless_mistyped(argc - 1, argv + 1, &err);
	if (ret)
		log_error("%s", err.msg);
	return ret ? EXIT_FAILURE : EXIT_SUCCESS;
}
