/* arguments.h: the arguments of a command. */
#pragma once

#include <stdbool.h>

#include "base/err.h"

struct command_flag {
	const char *name;
	bool *given;
};

/* @flags ends in one without a name. */
int command_take_flag(const struct command_flag *flags, const char *arg, struct err *err);

/* For a command that takes flags and one mount point. */
int command_parse(const char *command, int argc, char *const *argv,
		  const struct command_flag *flags, const char **path, struct err *err);

/* For one that takes only paths. Return: the index of the first; or -1, after logging why not. */
int command_find_paths(const char *command, int argc, char *const *argv);
