#include "spec.h"

#include <ctype.h>
#include <string.h>

#include "base/parse.h"

const struct option_spec *option_find_in(const struct option_spec *specs, const char *name)
{
	for (const struct option_spec *spec = specs; spec->name; spec++)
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
