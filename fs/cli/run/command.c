#include "command.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/arguments.h"
#include "config.h"

#define PRELOAD_NAME "libs3rdmafs-preload.so"

/* These are the exit statuses of env(1). They are high, so as not to be taken for the command's. */
enum {
	EXIT_OWN_FAILURE = 125,
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127
};

/* Look relative to this program, so that an installation can be moved and a build needs none. */
static int find_preload(char path[PATH_MAX], struct err *err)
{
	static const char *const places[] = { PRELOAD_DIR_FROM_BINDIR, "../client/preload" };
	char bindir[PATH_MAX], candidate[2 * PATH_MAX];

	if (!realpath("/proc/self/exe", bindir))
		return err_sys(err, "cannot find this program's directory: /proc/self/exe");
	*strrchr(bindir, '/') = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		snprintf(candidate, sizeof(candidate), "%s/%s/" PRELOAD_NAME,
			 *places[i] == '/' ? "" : bindir, places[i]);
		if (realpath(candidate, path))
			return access(path, R_OK) ? err_sys(err, "cannot read \"%s\"", path) : 0;
	}
	return err_set(err, -ENOENT, "cannot find " PRELOAD_NAME " in %s, seen from \"%s\"",
		       places[0], bindir);
}

/* Ours goes last. It does not pass on the calls that it takes, so a later one would miss them. */
static int add_preload(const char *path, struct err *err)
{
	const char *others = getenv("LD_PRELOAD") ?: "";
	char *list;
	int ret;

	if (strpbrk(path, " :$"))
		return err_set(err, -EINVAL,
			       "LD_PRELOAD cannot name \"%s\"; install s3rdmafs under a path "
			       "with no space, colon or dollar sign",
			       path);
	if (asprintf(&list, "%s%s%s", others, *others ? ":" : "", path) < 0)
		return err_nomem(err);
	ret = setenv("LD_PRELOAD", list, 1) ? err_nomem(err) : 0;
	free(list);
	return ret;
}

/* Return: the index of the command's name, or -EINVAL. */
static int find_program(int argc, char *const *argv, struct err *err)
{
	int first = argc && strcmp(argv[0], "--") == 0;

	if (first == argc)
		return err_set(err, -EINVAL, "run needs a command");
	if (!first && *argv[0] == '-')
		return err_set(err, -EINVAL, "unexpected \"%s\"", argv[0]);
	return first;
}

static int report_exec_failure(const char *name, int error)
{
	struct stat file;

	if (stat(name, &file) == 0 && S_ISDIR(file.st_mode))
		log_error("cannot run \"%s\", which is a directory; to mount a bucket called "
			  "\"run\", give it as s3://run",
			  name);
	else
		log_error("cannot run \"%s\": %s", name, strerror(error));
	return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static int run_program(int argc, char *const *argv)
{
	char preload[PATH_MAX];
	struct err err;
	int first = find_program(argc, argv, &err);

	if (first < 0) {
		arguments_log_error("run", &err);
		return EXIT_OWN_FAILURE;
	}
	if (find_preload(preload, &err) || add_preload(preload, &err)) {
		log_error("%s", err.msg);
		return EXIT_OWN_FAILURE;
	}
	execvp(argv[first], argv + first);
	return report_exec_failure(argv[first], errno);
}

const struct command run_command = {
	.name = "run",
	.usage = USAGE_LINES("COMMAND..."),
	.summary = "run a program, and speed up its large reads",
	.help = "Run COMMAND with a library preloaded, so that it and its children read large\n"
		"files on a mount by the direct path, past the kernel's page cache. Everything\n"
		"after the name of COMMAND belongs to it, and its exit status is ours.\n"
		"\n"
		"  --help, -h             print this help and exit\n"
		"\n"
		"Example:\n"
		"    s3rdmafs run cp /mnt/data/model.bin /dev/shm/\n",
	.takes_command = true,
	.run = run_program,
};
