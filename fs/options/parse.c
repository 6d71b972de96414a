#include "parse.h"

#include <ctype.h>
#include <string.h>

#include "mount.h"
#include "suggestions.h"
#include "table.h"

static int apply_one(struct options *options, char *value, struct err *err)
{
	const char *name = strsep(&value, "=");
	const struct option_spec *spec = option_find(name);

	if (spec)
		return option_apply(options, spec, name, value, err);
	return option_is_ignored(name) ? 0 : option_report_unknown(name, err);
}

static bool is_size_or_duration(const char *name, int len)
{
	const struct option_spec *spec;
	char copy[32];

	snprintf(copy, sizeof(copy), "%.*s", len, name);
	spec = option_find(copy);
	return spec && spec->value_syntax &&
	       (skip_prefix(spec->value_syntax, "SIZE") ||
		skip_prefix(spec->value_syntax, "DURATION"));
}

/*
 * Cut the first option off the comma-separated list at *@list. The comma in "mem=1,5G" is not
 * treated as a separator, so that the error is about the value of mem and not an option "5G".
 */
static char *next_option(char **list)
{
	char *option = *list, *end = option + strcspn(option, "=,");

	if (*end == '=') {
		size_t digits = strspn(++end, "0123456789");

		if (digits && end[digits] == ',' && isdigit((unsigned char)end[digits + 1]) &&
		    is_size_or_duration(option, end - 1 - option))
			*list = end + digits + 1;
	}
	strsep(list, ",");
	return option;
}

int option_apply_list(struct options *options, const char *list, struct err *err)
{
	char *rest;
	int ret = 0;

	if (!list)
		return err_set(err, -EINVAL, "-o needs a list of options");
	rest = options_copy_string(options, list, strlen(list));
	if (!rest)
		return err_nomem(err);
	while (rest && !ret) {
		char *option = next_option(&rest);

		ret = *option ? apply_one(options, option, err) : 0;
	}
	return ret;
}
