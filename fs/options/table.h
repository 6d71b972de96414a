/* table.h: all the -o options, in the groups in which --help lists them. */
#pragma once

#include <stdio.h>

#include "spec.h"

struct option_group {
	const char *title;
	const struct option_spec *specs;
};

/* Ends with an entry whose title is NULL. */
extern const struct option_group option_groups[];

/* Return: the option called @name, or NULL if no group has it. */
const struct option_spec *option_find(const char *name);

/* Print a line for each option. Bash completion parses this output. */
void options_print_help(FILE *out);
