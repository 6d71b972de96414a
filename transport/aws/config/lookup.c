#include "lookup.h"

#include <pwd.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

void aws_lookup_fail(struct aws_lookup *lookup, const char *fmt, ...)
{
	va_list args;

	if (lookup->error)
		return;
	lookup->error = -EINVAL;
	va_start(args, fmt);
	vsnprintf(lookup->err.msg, sizeof(lookup->err.msg), fmt, args);
	va_end(args);
}

const char *aws_copy_string(struct aws_lookup *lookup, struct fields *owner, const char *text)
{
	if (!text || lookup->error)
		return NULL;
	fields_add(owner, "", text);
	if (!fields_error(owner))
		return owner->items[owner->count - 1].value;
	lookup->error = err_nomem(&lookup->err);
	return NULL;
}

const char *aws_format(struct aws_lookup *lookup, const char *fmt, ...)
{
	const char *kept;
	va_list args;
	char *text;
	int len;

	va_start(args, fmt);
	len = vasprintf(&text, fmt, args);
	va_end(args);
	if (len < 0) {
		lookup->error = err_nomem(&lookup->err);
		return NULL;
	}
	kept = aws_copy_string(lookup, &lookup->strings, text);
	free(text);
	return kept;
}

struct aws_value aws_env(const char *name)
{
	const char *value = getenv(name);

	return (struct aws_value){ value && *value ? value : NULL, name };
}

bool aws_env_is_true(const char *name)
{
	return strcasecmp(getenv(name) ?: "", "true") == 0;
}

struct aws_value aws_or_env(struct aws_value chosen, const char *name)
{
	return chosen.value ? chosen : aws_env(name);
}

bool aws_home(struct strbuf *out)
{
	const char *home = aws_env("HOME").value;
	struct passwd entry, *found = NULL;
	char room[4096];

	if (!home && getpwuid_r(geteuid(), &entry, room, sizeof(room), &found) == 0 && found)
		home = found->pw_dir;
	if (home)
		strbuf_puts(out, home);
	return home;
}

/* Return: @path under the home directory; or NULL after a failure, or if there is no home. */
static const char *under_home(struct aws_lookup *lookup, const char *path)
{
	struct strbuf home = { 0 };
	const char *whole = NULL;

	if (aws_home(&home))
		whole = aws_format(lookup, "%s/%s", strbuf_str(&home), path);
	if (strbuf_error(&home))
		lookup->error = err_nomem(&lookup->err);
	strbuf_free(&home);
	return whole;
}

const char *aws_absolute_path(struct aws_lookup *lookup, const char *path)
{
	char here[PATH_MAX];

	if (path && skip_prefix(path, "~/"))
		path = under_home(lookup, path + 2) ?: path;
	if (!path || *path == '/')
		return path;
	if (getcwd(here, sizeof(here)))
		return aws_format(lookup, "%s/%s", strcmp(here, "/") != 0 ? here : "", path);
	aws_lookup_fail(lookup, "the working directory is gone; give the whole path of %s", path);
	return NULL;
}

/*
 * Load an INI file into @out. Its path comes from @option, or else from the environment variable
 * @variable, or else is @usual under the home directory. A missing file is an error only if @option
 * named it. Return: the path.
 */
static const char *load(struct aws_lookup *lookup, struct aws_value option, const char *variable,
			const char *usual, struct aws_ini *out)
{
	const char *path = aws_or_env(option, variable).value ?: under_home(lookup, usual);
	struct stat st;

	path = aws_absolute_path(lookup, path);
	if (lookup->error || !path)
		return NULL;
	if (stat(path, &st) == 0)
		lookup->error = aws_ini_load(path, out, &lookup->err);
	else if (option.value)
		aws_lookup_fail(lookup, "cannot read %s: %s; check %s", path, strerror(errno),
				option.from);
	return path;
}

/*
 * A profile is [NAME] in the credentials file but [profile NAME] in the config file. The AWS tools
 * silently ignore a section that has the other file's form. Report that as an error instead.
 */
static bool has_section(struct aws_lookup *lookup, const char *profile, bool in_config)
{
	const struct aws_ini *ini = in_config ? &lookup->config : &lookup->credentials;
	const struct aws_entry *wrong;

	if (lookup->error)
		return false;
	if (aws_ini_section(ini, aws_profile_section(profile, in_config)))
		return true;
	wrong = aws_ini_section(ini, aws_profile_section(profile, !in_config));
	if (wrong)
		lookup->error = aws_ini_error(&lookup->err, wrong, "in a %s file, write [%s%s]",
					      in_config ? "config" : "credentials",
					      in_config ? "profile " : "", profile);
	return false;
}

bool aws_has_profile(struct aws_lookup *lookup, const char *profile)
{
	bool in_credentials = has_section(lookup, profile, false);

	return has_section(lookup, profile, true) || in_credentials;
}

void aws_lookup_begin(struct aws_lookup *lookup, const struct aws_options *options)
{
	struct aws_value credentials = { options->credentials_file, "credentials_file=" };
	struct aws_value config = { options->config_file, "config_file=" };
	struct aws_value profile = { options->profile, "profile=" };

	profile = aws_or_env(aws_or_env(profile, "AWS_PROFILE"), "AWS_DEFAULT_PROFILE");
	*lookup = (struct aws_lookup){ .options = options,
				       .profile = profile.value ?: AWS_DEFAULT_PROFILE };
	lookup->credentials_path = load(lookup, credentials, "AWS_SHARED_CREDENTIALS_FILE",
					".aws/credentials", &lookup->credentials);
	lookup->config_path =
		load(lookup, config, "AWS_CONFIG_FILE", ".aws/config", &lookup->config);
	if (!aws_has_profile(lookup, lookup->profile) &&
	    strcmp(lookup->profile, AWS_DEFAULT_PROFILE) != 0)
		aws_lookup_fail(lookup, "there is no profile \"%s\" in %s or %s; check %s",
				lookup->profile, lookup->credentials_path ?: "credentials_file=",
				lookup->config_path ?: "config_file=", profile.from);
}

void aws_lookup_end(struct aws_lookup *lookup)
{
	aws_ini_free(&lookup->config);
	aws_ini_free(&lookup->credentials);
	fields_free(&lookup->strings);
}

static struct aws_value look_up(struct aws_lookup *lookup, const struct aws_ini *ini,
				struct aws_section section, const char *block, const char *key)
{
	const struct aws_entry *entry = NULL;
	const char *from = NULL;

	if (!lookup->error)
		lookup->error = aws_ini_get(ini, section, block, key, &entry, &lookup->err);
	if (entry)
		from = aws_format(lookup, "%s at %s:%u", key, entry->path, entry->line);
	return (struct aws_value){ from ? entry->value : NULL, from };
}

struct aws_value aws_nested_value(struct aws_lookup *lookup, const char *profile, const char *block,
				  const char *key)
{
	struct aws_value found = look_up(lookup, &lookup->credentials,
					 aws_profile_section(profile, false), block, key);

	if (found.value)
		return found;
	return look_up(lookup, &lookup->config, aws_profile_section(profile, true), block, key);
}

struct aws_value aws_profile_value(struct aws_lookup *lookup, const char *profile, const char *key)
{
	return aws_nested_value(lookup, profile, "", key);
}

struct aws_value aws_or_profile(struct aws_lookup *lookup, struct aws_value chosen, const char *key)
{
	return chosen.value ? chosen : aws_profile_value(lookup, lookup->profile, key);
}

static struct aws_value service_endpoint(struct aws_lookup *lookup, const char *service)
{
	struct aws_value name = aws_profile_value(lookup, lookup->profile, "services"), loose;
	struct aws_section section = { "services", name.value };

	if (!name.value)
		return name;
	if (!aws_ini_section(&lookup->config, section))
		aws_lookup_fail(lookup, "%s: the config file has no [services %s]; add it",
				name.from, name.value);
	loose = look_up(lookup, &lookup->config, section, "", "endpoint_url");
	if (loose.value)
		aws_lookup_fail(lookup, "%s is for no service; indent it under \"%s =\"",
				loose.from, service);
	return look_up(lookup, &lookup->config, section, service, "endpoint_url");
}

bool aws_ignores_endpoints(struct aws_lookup *lookup)
{
	struct aws_value flag = aws_env("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS");

	flag = aws_or_profile(lookup, flag, "ignore_configured_endpoint_urls");
	return flag.value && strcasecmp(flag.value, "true") == 0;
}

struct aws_value aws_endpoint(struct aws_lookup *lookup, const char *service, const char *variable)
{
	struct aws_value url = aws_or_env(aws_env(variable), "AWS_ENDPOINT_URL");

	if (aws_ignores_endpoints(lookup))
		return (struct aws_value){ 0 };
	if (!url.value)
		url = service_endpoint(lookup, service);
	if (!url.value)
		url = aws_nested_value(lookup, lookup->profile, service, "endpoint_url");
	return aws_or_profile(lookup, url, "endpoint_url");
}

const char *aws_default_endpoint(struct aws_lookup *lookup, const char *service, const char *region)
{
	return aws_format(lookup, "https://%s.%s.amazonaws.com%s", service, region,
			  skip_prefix(region, "cn-") ? ".cn" : "");
}
