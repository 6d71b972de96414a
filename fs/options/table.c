#include "table.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/parse.h"

const struct option_group option_groups[] = {
	{ "The store", store_option_specs },
	{ "The mount", mount_option_specs },
	{ "Memory and disk", cache_option_specs },
	{ "RDMA", rdma_option_specs },
	{ 0 },
};

char *options_copy_string(struct options *options, const char *text, size_t len)
{
	fields_addn(&options->strings, "", 0, text, len);
	if (fields_error(&options->strings))
		return NULL;
	return options->strings.items[options->strings.count - 1].value;
}

bool option_is_plain_name(const char *name)
{
	if (!isalnum((unsigned char)*name))
		return false;
	while (isalnum((unsigned char)*name) || (*name && strchr("-._", *name)))
		name++;
	return !*name;
}

bool option_parse_u32(const char *value, unsigned base, uint32_t max, uint32_t *out)
{
	uint64_t number;

	if (parse_digits(value, strlen(value), base, &number) || number > max)
		return false;
	*out = number;
	return true;
}

const char *option_or_env(const char *chosen, const char *name)
{
	const char *value = chosen ? chosen : getenv(name);

	return value && *value ? value : NULL;
}

const struct option_spec *option_find(const char *name)
{
	for (const struct option_group *group = option_groups; group->title; group++)
		for (const struct option_spec *spec = group->specs; spec->name; spec++)
			if (strcmp(spec->name, name) == 0)
				return spec;
	return NULL;
}

int option_apply(struct options *options, const struct option_spec *spec, const char *name,
		 const char *value, struct err *err)
{
	if (spec->value_syntax && !value)
		return err_set(err, -EINVAL, "option %s needs a value: %s", name, spec->expected);
	if (!spec->value_syntax && value)
		return err_set(err, -EINVAL, "option %s takes no value", name);
	if (spec->set(options, value))
		return 0;
	return err_set(err, -EINVAL, "%s=%s: expected %s", name, spec->secret ? "..." : value,
		       spec->expected);
}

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

void options_print_help(FILE *out)
{
	for (const struct option_group *group = option_groups; group->title; group++) {
		fprintf(out, "\n%s:\n", group->title);
		for (const struct option_spec *spec = group->specs; spec->name; spec++) {
			char usage[64];

			snprintf(usage, sizeof(usage), "%s%s%s", spec->name,
				 spec->value_syntax ? "=" : "", spec->value_syntax ?: "");
			if (spec->help)
				fprintf(out, "  %-22s %s\n", usage, spec->help);
		}
	}
}
