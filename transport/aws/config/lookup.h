/*
 * lookup.h: a look through the options, the environment and both files.
 *
 * As with strbuf, the first failure is remembered. From then on nothing is found, so ask for all
 * that is wanted, and look at @error once.
 */
#pragma once

#include "ini.h"
#include "transport/aws.h"

#define AWS_DEFAULT_PROFILE "default"

struct aws_search {
	const struct aws_options *options;
	const char *profile;
	const char *credentials_path, *config_path; /* NULL for want of a home */
	struct aws_ini credentials, config;
	struct fields strings;
	int error;
	struct err err;
};

/* A value, or NULL; and the option, variable or line that gave it. Both last as the search does. */
struct aws_choice {
	const char *value, *from;
};

void aws_search_begin(struct aws_search *search, const struct aws_options *options);
void aws_search_end(struct aws_search *search);

void aws_search_fail(struct aws_search *search, const char *fmt, ...) PRINTF_LIKE(2, 3);

/* Return: text that lasts as long as @owner, or NULL after a failure. A NULL @text stays so. */
const char *aws_keep(struct aws_search *search, struct fields *owner, const char *text);
const char *aws_format(struct aws_search *search, const char *fmt, ...) PRINTF_LIKE(2, 3);

/* From the root, and with "~/" spelt out. Links are not followed, as they may be what rotates. */
const char *aws_absolute(struct aws_search *search, const char *path);

bool aws_has_profile(struct aws_search *search, const char *profile);

/* The first of these that is set wins. An empty variable is not. */
struct aws_choice aws_or_variable(struct aws_choice chosen, const char *name);
struct aws_choice aws_or_key(struct aws_search *search, struct aws_choice chosen, const char *key);

struct aws_choice aws_variable(const char *name);
bool aws_variable_is_true(const char *name);

/* From the credentials file, or else the config file. */
struct aws_choice aws_key(struct aws_search *search, const char *profile, const char *key);
struct aws_choice aws_nested_key(struct aws_search *search, const char *profile, const char *block,
				 const char *key);

/* What is configured for "s3" or "sts". @variable is the one for that service alone. */
struct aws_choice aws_endpoint(struct aws_search *search, const char *service,
			       const char *variable);
bool aws_ignores_endpoints(struct aws_search *search);
const char *aws_default_endpoint(struct aws_search *search, const char *service,
				 const char *region);

static inline struct aws_section aws_profile_section(const char *profile, bool in_config)
{
	return (struct aws_section){ in_config ? "profile" : "", profile };
}

/* Append HOME, or else the user's home in the password database. Return: whether there is one. */
bool aws_home(struct strbuf *out);

/* chain.c: the source of keys for @store's endpoint and region, or NULL after a failure. */
struct aws_source *aws_choose_source(struct aws_search *search, const struct aws_settings *store);
void aws_source_free(struct aws_source *source);

/* command.c: fill in the program and the arguments of a credential_process. */
void aws_parse_command(struct aws_search *search, struct aws_choice command,
		       struct aws_source *source);
