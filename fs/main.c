/* The entry point of s3rdmafs and mount.s3rdmafs: choose the command, and run it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/did_you_mean.h"
#include "base/log.h"
#include "base/signals.h"
#include "cli/doctor/command.h"
#include "cli/help.h"
#include "cli/mount/command.h"
#include "cli/recover/command.h"
#include "cli/refresh/command.h"
#include "cli/run/command.h"
#include "cli/status/command.h"
#include "cli/sync/command.h"
#include "cli/top/command.h"
#include "cli/umount/command.h"
#include "cli/warm/command.h"
#include "config.h"

/* Every command that has a name, in the order of --help. Anything else is a bucket to mount. */
static const struct command *const commands[] = {
	&umount_command,  &status_command, &top_command,     &doctor_command, &warm_command,
	&refresh_command, &sync_command,   &recover_command, &run_command,    NULL,
};

static const struct command *find_command(const char *word)
{
	for (const struct command *const *each = commands; *each; each++)
		if (strcmp(word, (*each)->name) == 0 ||
		    ((*each)->alias && strcmp(word, (*each)->alias) == 0))
			return *each;
	return NULL;
}

static bool has_argument(int argc, char *const *argv, const char *brief, const char *full)
{
	for (int i = 1; i < argc; i++)
		if (strcmp(argv[i], brief) == 0 || strcmp(argv[i], full) == 0)
			return true;
	return false;
}

/*
 * A word with ":" or "/" in it is plainly a bucket, and is not compared with the commands. Nor is
 * any word compared with "run" or "top", as buckets such as "runs" and "tmp" are common.
 */
static struct spelling nearest_command(const char *word)
{
	struct spelling spelling = { .typed = word };

	for (const struct command *const *each = commands; *each && !strpbrk(word, ":/"); each++) {
		if (*each != &run_command && *each != &top_command)
			spelling_consider(&spelling, (*each)->name);
		if ((*each)->alias)
			spelling_consider(&spelling, (*each)->alias);
	}
	return spelling;
}

/*
 * Recognise a call from mount.fuse3, which handles the fstab type fuse.s3rdmafs. It runs us as
 * "SOURCE MOUNTPOINT -o OPTIONS", and always includes "suid" or "nosuid" in the options.
 */
static bool is_from_fstab(int argc, char *const *argv)
{
	return argc == 4 && strcmp(argv[2], "-o") == 0 &&
	       (strstr(argv[3], ",suid") || strstr(argv[3], ",nosuid"));
}

/*
 * Return: the command that the arguments name, or NULL to mount. A bucket in fstab may be called
 * "top" or "run". The mount point tells the latter from a command, being an absolute path that is
 * not a program.
 */
static const struct command *choose_command(int argc, char *const *argv)
{
	const struct command *command = argc ? find_command(argv[0]) : NULL;
	struct stat file;

	if (command == &top_command && is_from_fstab(argc, argv))
		return NULL;
	if (command == &run_command && is_from_fstab(argc, argv) && *argv[1] == '/' &&
	    (stat(argv[1], &file) || !S_ISREG(file.st_mode)))
		return NULL;
	return command;
}

/*
 * Mount, unless the first argument looks like a mistyped command. Taking "stauts" for a bucket
 * would send signed requests, by default to AWS, so a word that is one edit away from a command is
 * refused. A word that is less similar is tried as a bucket, and the command is suggested only if
 * that fails.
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
	ret = mount_with_arguments(argc, argv, OPTIONS_MOUNT, err);
	if (!ret || !spelling.nearest)
		return ret;
	cause = *err;
	return err_set(err, ret, "%s; or did you mean the command %s?", cause.msg,
		       spelling.nearest);
}

int main(int argc, char **argv)
{
	bool is_mount_helper = skip_prefix(program_invocation_short_name, "mount.");
	const struct command *command = is_mount_helper ? NULL : choose_command(argc - 1, argv + 1);
	int own_argc = command && command->takes_command ? MIN(argc, 3) : argc;
	bool wants_help = has_argument(own_argc, argv, "-h", "--help");
	struct err err;
	int ret = 0;

	signals_init();
	log_init("s3rdmafs", LOG_LEVEL_INFO);
	if (wants_help && command)
		help_print_command(command);
	else if (wants_help)
		help_print_overview(&mount_command, commands);
	else if (has_argument(own_argc, argv, "-V", "--version"))
		puts("s3rdmafs " S3RDMAFS_VERSION);
	else if (command)
		return command->run(argc - 2, argv + 2);
	else if (is_mount_helper)
		ret = mount_with_arguments(argc - 1, argv + 1, OPTIONS_HELPER, &err);
	else
		ret = mount_unless_mistyped(argc - 1, argv + 1, &err);
	if (ret)
		log_error("%s", err.msg);
	return ret ? EXIT_FAILURE : EXIT_SUCCESS;
}
