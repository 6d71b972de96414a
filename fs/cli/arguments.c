#include "arguments.h"

#include <stdlib.h>
#include <string.h>

#include "base/did_you_mean.h"
#include "base/log.h"
#include "command.h"
#include "options/usage_error.h"

int arguments_take_flag(const struct command_flag *flags, const char *arg, struct err *err)
{
	struct spelling spelling = { .typed = arg };

	for (; flags->name; flags++) {
		if (flags->given && strcmp(arg, flags->name) == 0) {
			*flags->given = true;
			return 0;
		}
		spelling_consider(&spelling, flags->name);
	}
	if (spelling.nearest)
		return err_set(err, -EINVAL, "unexpected \"%s\"; did you mean %s?", arg,
			       spelling.nearest);
	return err_set(err, -EINVAL, "unexpected \"%s\"", arg);
}

static const char **find_value(const struct command_flag *flags, const char *arg)
{
	while (flags->name && strcmp(arg, flags->name) != 0)
		flags++;
	return flags->value;
}

int arguments_parse_mount_point(const char *command, int argc, char *const *argv,
				const struct command_flag *flags, const char **path,
				struct err *err)
{
	int ret = 0;

	*path = NULL;
	for (int i = 0; i < argc && !ret; i++) {
		const char **value = find_value(flags, argv[i]);

		if (value && i + 1 == argc)
			ret = err_set(err, -EINVAL, "%s needs a value", argv[i]);
		else if (value)
			*value = argv[++i];
		else if (*argv[i] == '-' || *path)
			ret = arguments_take_flag(flags, argv[i], err);
		else
			*path = argv[i];
	}
	return ret || *path ? ret : err_set(err, -EINVAL, "%s needs a mount point", command);
}

int arguments_find_paths(const char *command, int argc, char *const *argv, struct err *err)
{
	int first = argc && strcmp(argv[0], "--") == 0;

	for (int i = 0; !first && i < argc; i++)
		if (*argv[i] == '-')
			return err_set(err, -EINVAL, "unexpected \"%s\"", argv[i]);
	if (first == argc)
		return err_set(err, -EINVAL, "%s needs a file or a directory", command);
	return first;
}

void arguments_log_error(const char *command, struct err *err)
{
	usage_error_add_hint(err, command);
	log_error("%s", err->msg);
}

int arguments_run_on_each_path(const char *command, int argc, char *const *argv,
			       int (*run)(const char *path, struct err *err))
{
	struct err err;
	int first = arguments_find_paths(command, argc, argv, &err), status = EXIT_SUCCESS;

	if (first < 0) {
		arguments_log_error(command, &err);
		return EXIT_USAGE;
	}
	for (int i = first; i < argc; i++) {
		if (run(argv[i], &err)) {
			log_error("%s", err.msg);
			status = EXIT_FAILURE;
		}
	}
	return status;
}
