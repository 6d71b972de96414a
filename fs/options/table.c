#include "table.h"

#include "cache.h"
#include "mount.h"
#include "rdma.h"
#include "store.h"

const struct option_group option_groups[] = {
	{ "The store", store_option_specs },
	{ "The mount", mount_option_specs },
	{ "Memory and disk", cache_option_specs },
	{ "RDMA", rdma_option_specs },
	{ 0 },
};

const struct option_spec *option_find(const char *name)
{
	const struct option_spec *spec = NULL;

	for (const struct option_group *group = option_groups; group->title && !spec; group++)
		spec = option_find_in(group->specs, name);
	return spec;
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
