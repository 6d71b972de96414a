/*
 * lookup.h: looks settings up in the options, the environment, the credentials file and the config
 * file, and remembers where each value came from so that messages can point to it.
 *
 * Errors are sticky, as with strbuf: the first failure is remembered, and later lookups in the
 * files find nothing. So look up everything that is needed, and check @error once at the end.
 */
#pragma once

#include "ini.h"
#include "transport/aws.h"

#define AWS_DEFAULT_PROFILE "default"

/* The search path to use when the PATH variable is not set, as at boot. */
#define AWS_DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

struct aws_lookup {
	const struct aws_options *options;
	const char *profile;
	/* Each is NULL if no setting names the file and there is no home directory. */
	const char *credentials_path, *config_path;
	struct aws_ini credentials, config;
	struct fields strings;
	int error;
	struct err err;
};

/*
 * @value is a setting's value, or NULL if it is not set. @from names the option, variable or line
 * of a file that gave the value. Both strings last until aws_lookup_end().
 */
struct aws_value {
	const char *value, *from;
};

/* Choose the profile and load both files. Call aws_lookup_end() even if that fails. */
void aws_lookup_begin(struct aws_lookup *lookup, const struct aws_options *options);
void aws_lookup_end(struct aws_lookup *lookup);

/* Record a failure with this message, unless there has been one already. */
void aws_lookup_fail(struct aws_lookup *lookup, const char *fmt, ...) PRINTF_LIKE(2, 3);

/* Return: a copy of @text that @owner owns; or NULL if @text is NULL or the lookup has failed. */
const char *aws_copy_string(struct aws_lookup *lookup, struct fields *owner, const char *text);
/* Like asprintf(), but the string lasts until aws_lookup_end(). Return: NULL after a failure. */
const char *aws_format(struct aws_lookup *lookup, const char *fmt, ...) PRINTF_LIKE(2, 3);

/*
 * Make @path absolute, and expand a leading "~/". Symbolic links are not resolved, because
 * credentials are often rotated by pointing a link at a new file.
 */
const char *aws_absolute_path(struct aws_lookup *lookup, const char *path);

bool aws_has_profile(struct aws_lookup *lookup, const char *profile);

/*
 * Return @chosen if it is set. Otherwise fall back to an environment variable, or to a key in the
 * current profile. An empty variable counts as not set.
 */
struct aws_value aws_or_env(struct aws_value chosen, const char *name);
struct aws_value aws_or_profile(struct aws_lookup *lookup, struct aws_value chosen,
				const char *key);

struct aws_value aws_env(const char *name);
bool aws_env_is_true(const char *name);

/* Look @key up in @profile: first in the credentials file, and then in the config file. */
struct aws_value aws_profile_value(struct aws_lookup *lookup, const char *profile, const char *key);
struct aws_value aws_nested_value(struct aws_lookup *lookup, const char *profile, const char *block,
				  const char *key);

/*
 * The endpoint URL that is configured for @service, which is "s3" or "sts". @variable is the
 * environment variable for that service alone, such as AWS_ENDPOINT_URL_S3.
 */
struct aws_value aws_endpoint(struct aws_lookup *lookup, const char *service, const char *variable);
bool aws_ignores_endpoints(struct aws_lookup *lookup);
const char *aws_default_endpoint(struct aws_lookup *lookup, const char *service,
				 const char *region);

static inline struct aws_section aws_profile_section(const char *profile, bool in_config)
{
	return (struct aws_section){ in_config ? "profile" : "", profile };
}

/*
 * Append the home directory, from HOME or else from the password database. Return: false if neither
 * has one.
 */
bool aws_home(struct strbuf *out);
