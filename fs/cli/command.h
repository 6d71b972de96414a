/* command.h: the description of a command, from which main() both runs it and prints its help. */
#pragma once

#include <stdbool.h>

struct command {
	/* The word after "s3rdmafs". NULL for mounting, which has no such word. */
	const char *name;
	const char *alias; /* another word for the same command, or NULL */

	/* The forms of the command's arguments, one for each usage line. Ends with NULL. */
	const char *const *usage;

	/* One line, for the list of commands in "s3rdmafs --help". */
	const char *summary;

	/* The command's own help after the usage lines: what it does, its flags and an example. */
	const char *help;

	/* The command takes -o, so its help lists the mount options too. */
	bool takes_options;

	/* The arguments are another program's command line, so only the first can be our flag. */
	bool takes_command;

	/* Takes the arguments after the name, and logs its own errors. Return: the exit status. */
	int (*run)(int argc, char *const *argv);
};

#define USAGE_LINES(...) ((const char *const[]){ __VA_ARGS__, NULL })
