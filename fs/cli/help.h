/*
 * help.h: the text of --help, on standard output.
 *
 * Bash completion (contrib/completion/) parses the usage lines and the list of options.
 */
#pragma once

#include "command.h"

/* For "s3rdmafs COMMAND --help". */
void help_print_command(const struct command *command);

/* For "s3rdmafs --help": how to mount, and a list of @commands, which ends with NULL. */
void help_print_overview(const struct command *mount, const struct command *const *commands);
