/* command.h: the arguments of a command that takes flags and one mount point. */
#pragma once

#include <stdbool.h>

#include "base/err.h"

struct command_flag {
	const char *name;
	bool *given;
};

/* @flags ends in one without a name. */
int command_parse(const char *command, int argc, char *const *argv,
		  const struct command_flag *flags, const char **path, struct err *err);
