/* arguments.h: parsing the flags and paths that follow a command's name. */
#pragma once

#include <stdbool.h>

#include "base/err.h"

/* A flag has either @given or @value. An array of these ends with an entry whose name is NULL. */
struct command_flag {
	const char *name;
	bool *given;	    /* set to true if the flag is on the command line */
	const char **value; /* set to the next argument, by arguments_parse_mount_point() only */
};

/* Set the flag that @arg names. If there is none, fail, and suggest the closest spelling. */
int arguments_take_flag(const struct command_flag *flags, const char *arg, struct err *err);

/* Parse the arguments of a command that takes @flags and one mount point. */
int arguments_parse_mount_point(const char *command, int argc, char *const *argv,
				const struct command_flag *flags, const char **path,
				struct err *err);

/*
 * Check the arguments of a command that takes only paths. After a leading "--", a path may start
 * with "-". Return: the index of the first path, or -EINVAL.
 */
int arguments_find_paths(const char *command, int argc, char *const *argv, struct err *err);

/*
 * Log @err, a mistake in the arguments of @command, and tell the user to see the command's --help.
 */
void arguments_log_error(const char *command, struct err *err);

/*
 * Run a command that takes only paths, by calling @run on each. A failure is logged, and does not
 * stop the rest. Return: the exit status.
 */
int arguments_run_on_each_path(const char *command, int argc, char *const *argv,
			       int (*run)(const char *path, struct err *err));
