/* table.h: the words of -o, in groups. Each file here has one group, and what follows from it. */
#pragma once

#include "options.h"

#define DURATION_EXAMPLES "such as 30, 1.5s or 5m (the units are ms, s, m, h and d)"

struct option_spec {
	const char *name;
	const char *value_syntax; /* of its value, for --help; NULL for a flag, whose setter gets
				     NULL */
	bool (*set)(struct options *options, const char *value); /* whether the value is good */
	const char *expected;					 /* what would be */
	const char *help; /* NULL to leave it out of --help */
	bool secret;	  /* a value that is mistyped is still most of it */
};

/* Each ends in a word without a name. */
extern const struct option_spec store_option_specs[], rdma_option_specs[], cache_option_specs[],
	mount_option_specs[];

const struct option_spec *option_find(const char *name);

/* @name is the option's, or that of the variable that stands for it. */
int option_apply(struct options *options, const struct option_spec *spec, const char *name,
		 const char *value, struct err *err);

/* Take a list of options, with commas between. */
int option_apply_list(struct options *options, const char *list, struct err *err);

/* Return: a copy that lasts as long as @options, or NULL. */
char *options_copy_string(struct options *options, const char *text, size_t len);

bool option_is_plain_name(const char *name);
bool option_parse_u32(const char *value, unsigned base, uint32_t max, uint32_t *out);

/* @chosen if there is one, or else the variable @name, which counts as unset if it is empty. */
const char *option_or_env(const char *chosen, const char *name);

/* The defaults come before the command line is read, and the rest after. */
void store_options_default(struct options *options);
int store_options_finish(struct options *options, struct err *err);
void store_options_free(struct options *options);
int rdma_options_default(struct options *options, struct err *err);
void cache_options_default(struct options *options);
int cache_options_finish(struct options *options, struct err *err);
void mount_options_default(struct options *options);

/* mount.c: whether this is a word that only mount(8) or systemd has a use for. */
bool option_is_ignored(const char *name);
extern const char *const ignored_options[]; /* up to NULL, and without those that start with x- */

/* hints.c: explain that there is no option @name. Return: -EINVAL. */
int option_report_unknown(const char *name, struct err *err);

/* Every group, for those that go through them all. It ends in one without a title. */
extern const struct option_group {
	const char *title;
	const struct option_spec *specs;
} option_groups[];
