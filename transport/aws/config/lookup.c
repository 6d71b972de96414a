#include "lookup.h"

#include <pwd.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

void aws_search_fail(struct aws_search *search, const char *fmt, ...)
{
	va_list args;

	if (search->error)
		return;
	search->error = -EINVAL;
	va_start(args, fmt);
	vsnprintf(search->err.msg, sizeof(search->err.msg), fmt, args);
	va_end(args);
}

const char *aws_keep(struct aws_search *search, struct fields *owner, const char *text)
{
	if (!text || search->error)
		return NULL;
	fields_add(owner, "", text);
	if (!fields_error(owner))
		return owner->items[owner->count - 1].value;
	search->error = err_nomem(&search->err);
	return NULL;
}

const char *aws_format(struct aws_search *search, const char *fmt, ...)
{
	const char *kept;
	va_list args;
	char *text;
	int len;

	va_start(args, fmt);
	len = vasprintf(&text, fmt, args);
	va_end(args);
	if (len < 0) {
		search->error = err_nomem(&search->err);
		return NULL;
	}
	kept = aws_keep(search, &search->strings, text);
	free(text);
	return kept;
}

struct aws_choice aws_variable(const char *name)
{
	const char *value = getenv(name);

	return (struct aws_choice){ value && *value ? value : NULL, name };
}

bool aws_variable_is_true(const char *name)
{
	return strcasecmp(getenv(name) ?: "", "true") == 0;
}

struct aws_choice aws_or_variable(struct aws_choice chosen, const char *name)
{
	return chosen.value ? chosen : aws_variable(name);
}

bool aws_home(struct strbuf *out)
{
	const char *home = aws_variable("HOME").value;
	struct passwd entry, *found = NULL;
	char room[4096];

	if (!home && getpwuid_r(geteuid(), &entry, room, sizeof(room), &found) == 0 && found)
		home = found->pw_dir;
	if (home)
		strbuf_puts(out, home);
	return home;
}

/* Return: NULL also if there is no home. */
static const char *under_home(struct aws_search *search, const char *path)
{
	struct strbuf home = { 0 };
	const char *whole = NULL;

	if (aws_home(&home))
		whole = aws_format(search, "%s/%s", strbuf_str(&home), path);
	if (strbuf_error(&home))
		search->error = err_nomem(&search->err);
	strbuf_free(&home);
	return whole;
}

const char *aws_absolute(struct aws_search *search, const char *path)
{
	char here[PATH_MAX];

	if (path && skip_prefix(path, "~/"))
		path = under_home(search, path + 2) ?: path;
	if (!path || *path == '/')
		return path;
	if (getcwd(here, sizeof(here)))
		return aws_format(search, "%s/%s", strcmp(here, "/") != 0 ? here : "", path);
	aws_search_fail(search, "the working directory is gone; give the whole path of %s", path);
	return NULL;
}

/* Only a file that an option names has to be there. */
static const char *load(struct aws_search *search, struct aws_choice option, const char *variable,
			const char *usual, struct aws_ini *out)
{
	const char *path = aws_or_variable(option, variable).value ?: under_home(search, usual);
	struct stat st;

	path = aws_absolute(search, path);
	if (search->error || !path)
		return NULL;
	if (stat(path, &st) == 0)
		search->error = aws_ini_load(path, out, &search->err);
	else if (option.value)
		aws_search_fail(search, "cannot read %s: %s; check %s", path, strerror(errno),
				option.from);
	return path;
}

/* The AWS tools would pass over a section with the other file's kind of title, in silence. */
static bool has_section(struct aws_search *search, const char *profile, bool in_config)
{
	const struct aws_ini *ini = in_config ? &search->config : &search->credentials;
	const struct aws_entry *wrong;

	if (search->error)
		return false;
	if (aws_ini_section(ini, aws_profile_section(profile, in_config)))
		return true;
	wrong = aws_ini_section(ini, aws_profile_section(profile, !in_config));
	if (wrong)
		search->error = aws_refuse(&search->err, wrong, "in a %s file, write [%s%s]",
					   in_config ? "config" : "credentials",
					   in_config ? "profile " : "", profile);
	return false;
}

bool aws_has_profile(struct aws_search *search, const char *profile)
{
	bool in_credentials = has_section(search, profile, false);

	return has_section(search, profile, true) || in_credentials;
}

void aws_search_begin(struct aws_search *search, const struct aws_options *options)
{
	struct aws_choice credentials = { options->credentials_file, "credentials_file=" };
	struct aws_choice config = { options->config_file, "config_file=" };
	struct aws_choice profile = { options->profile, "profile=" };

	profile = aws_or_variable(aws_or_variable(profile, "AWS_PROFILE"), "AWS_DEFAULT_PROFILE");
	*search = (struct aws_search){ .options = options,
				       .profile = profile.value ?: AWS_DEFAULT_PROFILE };
	search->credentials_path = load(search, credentials, "AWS_SHARED_CREDENTIALS_FILE",
					".aws/credentials", &search->credentials);
	search->config_path =
		load(search, config, "AWS_CONFIG_FILE", ".aws/config", &search->config);
	if (!aws_has_profile(search, search->profile) &&
	    strcmp(search->profile, AWS_DEFAULT_PROFILE) != 0)
		aws_search_fail(search, "there is no profile \"%s\" in %s or %s; check %s",
				search->profile, search->credentials_path ?: "credentials_file=",
				search->config_path ?: "config_file=", profile.from);
}

void aws_search_end(struct aws_search *search)
{
	aws_ini_free(&search->config);
	aws_ini_free(&search->credentials);
	fields_free(&search->strings);
}

static struct aws_choice look_up(struct aws_search *search, const struct aws_ini *ini,
				 struct aws_section section, const char *block, const char *key)
{
	const struct aws_entry *entry = NULL;
	const char *from = NULL;

	if (!search->error)
		search->error = aws_ini_get(ini, section, block, key, &entry, &search->err);
	if (entry)
		from = aws_format(search, "%s at %s:%u", key, entry->path, entry->line);
	return (struct aws_choice){ from ? entry->value : NULL, from };
}

struct aws_choice aws_nested_key(struct aws_search *search, const char *profile, const char *block,
				 const char *key)
{
	struct aws_choice found = look_up(search, &search->credentials,
					  aws_profile_section(profile, false), block, key);

	if (found.value)
		return found;
	return look_up(search, &search->config, aws_profile_section(profile, true), block, key);
}

struct aws_choice aws_key(struct aws_search *search, const char *profile, const char *key)
{
	return aws_nested_key(search, profile, "", key);
}

struct aws_choice aws_or_key(struct aws_search *search, struct aws_choice chosen, const char *key)
{
	return chosen.value ? chosen : aws_key(search, search->profile, key);
}

static struct aws_choice service_endpoint(struct aws_search *search, const char *service)
{
	struct aws_choice name = aws_key(search, search->profile, "services"), loose;
	struct aws_section section = { "services", name.value };

	if (!name.value)
		return name;
	if (!aws_ini_section(&search->config, section))
		aws_search_fail(search, "%s: the config file has no [services %s]; add it",
				name.from, name.value);
	loose = look_up(search, &search->config, section, "", "endpoint_url");
	if (loose.value)
		aws_search_fail(search, "%s is for no service; indent it under \"%s =\"",
				loose.from, service);
	return look_up(search, &search->config, section, service, "endpoint_url");
}

bool aws_ignores_endpoints(struct aws_search *search)
{
	struct aws_choice flag = aws_variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS");

	flag = aws_or_key(search, flag, "ignore_configured_endpoint_urls");
	return flag.value && strcasecmp(flag.value, "true") == 0;
}

struct aws_choice aws_endpoint(struct aws_search *search, const char *service, const char *variable)
{
	struct aws_choice url = aws_or_variable(aws_variable(variable), "AWS_ENDPOINT_URL");

	if (aws_ignores_endpoints(search))
		return (struct aws_choice){ 0 };
	if (!url.value)
		url = service_endpoint(search, service);
	if (!url.value)
		url = aws_nested_key(search, search->profile, service, "endpoint_url");
	return aws_or_key(search, url, "endpoint_url");
}

const char *aws_default_endpoint(struct aws_search *search, const char *service, const char *region)
{
	return aws_format(search, "https://%s.%s.amazonaws.com%s", service, region,
			  skip_prefix(region, "cn-") ? ".cn" : "");
}
