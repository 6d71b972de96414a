#include "help.h"

#include <stdio.h>

#include "options/table.h"

/* The first line starts with @label, and the others are indented to match. */
static void print_usage(const char *label, const struct command *command)
{
	for (const char *const *line = command->usage; *line; line++, label = "")
		printf("%-7ss3rdmafs %s%s%s\n", label, command->name ?: "",
		       command->name ? " " : "", *line);
}

static void print_options(void)
{
	puts("\nOptions for -o:\n"
	     "A SIZE is like 512M or 1.5T, in powers of 1024. A DURATION is like 30, 1.5s or 5m;\n"
	     "the units are ms, s, m, h and d, and a bare number is in seconds.");
	options_print_help(stdout);
}

void help_print_command(const struct command *command)
{
	print_usage("Usage:", command);
	printf("\n%s", command->help);
	if (command->takes_options)
		print_options();
}

void help_print_overview(const struct command *mount, const struct command *const *commands)
{
	print_usage("Usage:", mount);
	for (const struct command *const *each = commands; *each; each++)
		print_usage("", *each);
	printf("\n%s\nCommands:\n", mount->help);
	for (const struct command *const *each = commands; *each; each++)
		printf("  %-22s %s\n", (*each)->name, (*each)->summary);
	puts("\nRun \"s3rdmafs COMMAND --help\" for a command's flags and an example, or\n"
	     "\"man s3rdmafs\" for more.");
	print_options();
}
