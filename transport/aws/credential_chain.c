/* Choosing the source of keys. Each from_...() gives NULL if its source is not configured. */
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "aws/config/lookup.h"
#include "aws/keys/keys.h"
#include "base/parse.h"
#include "base/text.h"
#include "http/url.h"

#define CONTAINER_ORIGIN "http://169.254.170.2"
#define INSTANCE_ORIGIN "http://169.254.169.254"

enum {
	ROLES_MAX = 8 /* in one chain */
};

struct chain {
	struct aws_search *search;
	const struct aws_settings *store;
	const char *roles[ROLES_MAX]; /* the profiles that have led here */
	size_t depth;
};

static struct aws_source *from_profile(struct chain *chain, const char *profile);

void aws_source_free(struct aws_source *source)
{
	if (!source)
		return;
	aws_source_free(source->base);
	fields_free(&source->words);
	fields_free(&source->strings);
	free(source);
}

PRINTF_LIKE(3, 4)
static struct aws_source *create(struct aws_search *search, enum aws_source_kind kind,
				 const char *name, ...)
{
	struct aws_source *source = search->error ? NULL : calloc(1, sizeof(*source));
	va_list args;

	if (!source) {
		aws_search_fail(search, "out of memory");
		return NULL;
	}
	source->kind = kind;
	va_start(args, name);
	vsnprintf(source->name, sizeof(source->name), name, args);
	va_end(args);
	return source;
}

static const char *keep_secret(struct aws_search *search, struct aws_source *source,
			       const char *variable, bool in_header)
{
	const char *value = aws_variable(variable).value;

	if (value && !aws_is_text(value, !in_header))
		aws_search_fail(search, "%s holds a stray blank or line end; set it again",
				variable);
	return aws_keep(search, &source->strings, value);
}

static struct aws_source *from_environment(struct aws_search *search)
{
	struct aws_source *source;

	if (!aws_variable("AWS_ACCESS_KEY_ID").value)
		return NULL;
	if (!aws_variable("AWS_SECRET_ACCESS_KEY").value)
		aws_search_fail(search, "no credentials: AWS_ACCESS_KEY_ID is set, so set "
					"AWS_SECRET_ACCESS_KEY too");
	source = create(search, AWS_ENVIRONMENT, "the environment");
	if (!source)
		return NULL;
	source->access_key = keep_secret(search, source, "AWS_ACCESS_KEY_ID", true);
	source->secret_key = keep_secret(search, source, "AWS_SECRET_ACCESS_KEY", false);
	source->token = keep_secret(search, source, "AWS_SESSION_TOKEN", true);
	return source;
}

static struct aws_source *from_file(struct aws_search *search, const char *profile, bool in_config)
{
	const char *path = in_config ? search->config_path : search->credentials_path;
	struct aws_source *source = NULL;
	struct aws_keys *keys = NULL;

	if (!search->error)
		search->error = aws_keys_from_ini(
			in_config ? &search->config : &search->credentials,
			aws_profile_section(profile, in_config), &keys, &search->err);
	if (keys)
		source = create(search, AWS_FILE, "profile \"%s\" in %s", profile, path);
	aws_keys_put(keys);
	if (!source)
		return NULL;
	source->path = aws_keep(search, &source->strings, path);
	source->profile = aws_keep(search, &source->strings, profile);
	source->in_config = in_config;
	return source;
}

static struct aws_source *from_process(struct aws_search *search, const char *profile)
{
	struct aws_choice command = aws_key(search, profile, "credential_process");
	struct aws_source *source =
		command.value ? create(search, AWS_PROCESS, "%s", command.from) : NULL;

	if (source)
		aws_parse_command(search, command, source);
	return source;
}

/* Without TLS, a container's token and keys must not leave the host. */
static bool is_private(const struct http_url *url)
{
	static const char *const agents[] = { "localhost", "169.254.170.2", "169.254.170.23",
					      "fd00:ec2::23" };
	union net_addr addr;

	for (size_t i = 0; i < ARRAY_SIZE(agents); i++)
		if (strcasecmp(url->host, agents[i]) == 0)
			return true;
	return skip_prefix(url->origin, "https:") ||
	       (net_addr_parse(url->host, 0, &addr) == 0 && net_addr_is_loopback(&addr));
}

static void set_server(struct aws_search *search, struct aws_source *source,
		       struct aws_choice where)
{
	struct http_url url;

	if (search->error || http_url_parse(where.value, &url)) {
		aws_search_fail(search, "%s must be an http:// or https:// URL", where.from);
		return;
	}
	if (source->kind == AWS_CONTAINER && !is_private(&url))
		aws_search_fail(search, "%s must use https://, loopback or the container's agent",
				where.from);
	source->origin = aws_keep(search, &source->strings, url.origin);
	source->target = aws_keep(search, &source->strings, url.target);
	source->url_from = aws_keep(search, &source->strings, where.from);
	http_url_free(&url);
}

static void set_token_file(struct aws_search *search, struct aws_source *source, const char *path)
{
	source->path = aws_keep(search, &source->strings, aws_absolute(search, path));
}

static struct aws_source *from_container(struct aws_search *search)
{
	struct aws_choice url = aws_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
	struct aws_source *source;

	if (url.value)
		url.value =
			aws_format(search, CONTAINER_ORIGIN "/%s", url.value + (*url.value == '/'));
	url = aws_or_variable(url, "AWS_CONTAINER_CREDENTIALS_FULL_URI");
	source = url.value ? create(search, AWS_CONTAINER, "the container endpoint") : NULL;
	if (!source)
		return NULL;
	set_server(search, source, url);
	set_token_file(search, source,
		       aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").value);
	if (!source->path)
		source->token =
			keep_secret(search, source, "AWS_CONTAINER_AUTHORIZATION_TOKEN", false);
	return source;
}

/* @asker is the option or the line that wants it. */
static struct aws_source *from_instance(struct aws_search *search, const char *asker)
{
	struct aws_choice url =
		aws_or_key(search, aws_variable("AWS_EC2_METADATA_SERVICE_ENDPOINT"),
			   "ec2_metadata_service_endpoint");
	struct aws_source *source;

	if (aws_variable_is_true("AWS_EC2_METADATA_DISABLED"))
		aws_search_fail(search,
				"no credentials: %s asks for instance metadata; unset "
				"AWS_EC2_METADATA_DISABLED to allow that",
				asker);
	if (!url.value)
		url = (struct aws_choice){ INSTANCE_ORIGIN, "AWS_EC2_METADATA_SERVICE_ENDPOINT" };
	source = create(search, AWS_INSTANCE, "instance metadata");
	if (source)
		set_server(search, source, url);
	return source;
}

static struct aws_source *from_named_source(struct aws_search *search, struct aws_choice name)
{
	struct aws_source *source = NULL;

	if (strcasecmp(name.value, "Environment") == 0)
		source = from_environment(search);
	else if (strcasecmp(name.value, "EcsContainer") == 0)
		source = from_container(search);
	else if (strcasecmp(name.value, "Ec2InstanceMetadata") == 0)
		source = from_instance(search, name.from);
	else
		aws_search_fail(search,
				"%s must be Environment, EcsContainer or Ec2InstanceMetadata",
				name.from);
	if (!source)
		aws_search_fail(search, "no credentials: %s is %s, so set its variables", name.from,
				name.value);
	return source;
}

static bool is_aws(const char *endpoint)
{
	static const char *const hosts[] = { "s3*.amazonaws.com", "*.s3.*.amazonaws.com",
					     "s3*.amazonaws.com.cn", "*.s3.*.amazonaws.com.cn" };
	struct http_url url;
	bool found = false;

	if (http_url_parse(endpoint, &url))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(hosts); i++)
		found |= fnmatch(hosts[i], url.host, FNM_CASEFOLD) == 0;
	http_url_free(&url);
	return found;
}

/* Another store may trust its own STS or AWS's, and a wrong guess would give a token away. */
static struct aws_choice find_sts(struct chain *chain)
{
	static const char settings[] = "AWS_ENDPOINT_URL_STS or the profile's endpoint_url";
	const struct aws_settings *store = chain->store;
	struct aws_search *search = chain->search;
	struct aws_choice sts = aws_endpoint(search, "sts", "AWS_ENDPOINT_URL_STS");

	if (sts.value)
		return sts;
	if (!is_aws(store->endpoint))
		aws_search_fail(search,
				"a role needs STS, and %s names a store that is not AWS's; "
				"say where STS is with %s%s",
				store->endpoint_from, settings,
				aws_ignores_endpoints(search)
					? ", and set AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=false"
					: "");
	return (struct aws_choice){ aws_default_endpoint(search, "sts", store->region), settings };
}

/* With a @token_file, the role is assumed by web identity. */
static struct aws_source *create_role(struct chain *chain, const char *arn, const char *session,
				      const char *token_file)
{
	struct aws_search *search = chain->search;
	struct aws_choice sts = find_sts(chain);
	struct aws_source *source = create(search, token_file ? AWS_WEB_IDENTITY : AWS_ROLE,
					   "role %s%s", arn, token_file ? ", by web identity" : "");

	if (!source)
		return NULL;
	set_server(search, source, sts);
	set_token_file(search, source, token_file);
	source->region = aws_keep(search, &source->strings, chain->store->region);
	fields_add(&source->words, "Action",
		   token_file ? "AssumeRoleWithWebIdentity" : "AssumeRole");
	fields_add(&source->words, "Version", "2011-06-15");
	fields_add(&source->words, "RoleArn", arn);
	fields_add(&source->words, "RoleSessionName", session ?: "s3rdmafs");
	return source;
}

static struct aws_source *from_web_identity(struct chain *chain)
{
	const char *file = aws_variable("AWS_WEB_IDENTITY_TOKEN_FILE").value;
	const char *arn = aws_variable("AWS_ROLE_ARN").value;

	if (!file)
		return NULL;
	if (arn)
		return create_role(chain, arn, aws_variable("AWS_ROLE_SESSION_NAME").value, file);
	aws_search_fail(
		chain->search,
		"no credentials: AWS_WEB_IDENTITY_TOKEN_FILE is set, so set AWS_ROLE_ARN too");
	return NULL;
}

/* Keys of its own come before its role, so that a profile can be its own source. */
static struct aws_source *from_source_profile(struct chain *chain, struct aws_choice name)
{
	struct aws_search *search = chain->search;
	struct aws_source *source;

	if (!aws_has_profile(search, name.value))
		aws_search_fail(search,
				"%s names a profile that is in neither file; check its "
				"spelling and letter case",
				name.from);
	source = from_file(search, name.value, false) ?: from_file(search, name.value, true);
	if (source || search->error)
		return source;
	for (size_t i = 0; i < chain->depth; i++)
		if (strcmp(chain->roles[i], name.value) == 0)
			aws_search_fail(search, "%s makes a loop; lead it to a profile with keys",
					name.from);
	if (chain->depth == ROLES_MAX)
		aws_search_fail(search, "%s makes a chain of over %d roles; shorten it", name.from,
				ROLES_MAX);
	source = search->error ? NULL : from_profile(chain, name.value);
	if (!source)
		aws_search_fail(search, "no credentials: %s names a profile without any; add them",
				name.from);
	return source;
}

static struct aws_source *find_base(struct chain *chain, const char *profile, struct aws_choice arn)
{
	struct aws_choice other = aws_key(chain->search, profile, "source_profile");
	struct aws_choice named = aws_key(chain->search, profile, "credential_source");

	chain->roles[chain->depth++] = profile;
	if (other.value && !named.value)
		return from_source_profile(chain, other);
	if (named.value && !other.value)
		return from_named_source(chain->search, named);
	aws_search_fail(chain->search,
			"%s needs just one of source_profile, credential_source and "
			"web_identity_token_file",
			arn.from);
	return NULL;
}

static void add_role_terms(struct aws_search *search, const char *profile, struct aws_source *role)
{
	struct aws_choice duration = aws_key(search, profile, "duration_seconds");
	struct aws_choice external = aws_key(search, profile, "external_id");
	struct aws_choice mfa = aws_key(search, profile, "mfa_serial");
	uint64_t seconds;

	if (mfa.value)
		aws_search_fail(search,
				"%s needs an MFA code, which a mount cannot ask for; use a "
				"credential_process that supplies one, or a role without MFA",
				mfa.from);
	if (duration.value && (parse_u64(duration.value, &seconds) || !seconds))
		aws_search_fail(search, "%s must be a whole number of seconds", duration.from);
	if (duration.value)
		fields_add(&role->words, "DurationSeconds", duration.value);
	if (external.value && role->kind == AWS_ROLE)
		fields_add(&role->words, "ExternalId", external.value);
}

static struct aws_source *from_role(struct chain *chain, const char *profile)
{
	struct aws_search *search = chain->search;
	struct aws_choice arn = aws_key(search, profile, "role_arn");
	struct aws_choice token = aws_key(search, profile, "web_identity_token_file");
	struct aws_source *role;

	if (token.value && !arn.value)
		aws_search_fail(search, "%s needs a role_arn beside it", token.from);
	if (!arn.value)
		return NULL;
	role = create_role(chain, arn.value, aws_key(search, profile, "role_session_name").value,
			   token.value);
	if (role)
		add_role_terms(search, profile, role);
	if (role && !token.value)
		role->base = find_base(chain, profile, arn);
	return role;
}

/* What a profile has besides a role. */
static struct aws_source *from_plain_profile(struct aws_search *search, const char *profile)
{
	struct aws_source *source = from_file(search, profile, false);
	struct aws_choice named, sso;

	source = source ?: from_process(search, profile) ?: from_file(search, profile, true);
	if (source)
		return source;
	sso = aws_key(search, profile, "sso_session");
	if (!sso.value)
		sso = aws_key(search, profile, "sso_start_url");
	if (sso.value)
		aws_search_fail(search,
				"%s: SSO is not supported; use another profile, with "
				"\"credential_process = aws configure export-credentials "
				"--profile %s --format process\"",
				sso.from, profile);
	named = aws_key(search, profile, "credential_source");
	return named.value ? from_named_source(search, named) : NULL;
}

static struct aws_source *from_profile(struct chain *chain, const char *profile)
{
	return from_role(chain, profile) ?: from_plain_profile(chain->search, profile);
}

static struct aws_source *from_anywhere(struct chain *chain)
{
	struct aws_search *search = chain->search;
	const struct aws_options *options = search->options;
	bool named = options->profile || options->credentials_file;
	struct aws_source *source = named ? NULL : from_environment(search);

	source = source ?: from_role(chain, search->profile);
	if (!source && !named)
		source = from_web_identity(chain);
	source = source ?: from_plain_profile(search, search->profile) ?: from_container(search);
	if (!source && options->imds)
		source = from_instance(search, "imds");
	if (!source)
		aws_search_fail(search,
				"no credentials: %sgive profile \"%s\" an aws_access_key_id and an "
				"aws_secret_access_key in %s, or use the option imds or anonymous",
				named ? "" : "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, ",
				search->profile, search->credentials_path ?: "credentials_file=");
	return source;
}

struct aws_source *aws_choose_source(struct aws_search *search, const struct aws_settings *store)
{
	struct chain chain = { .search = search, .store = store };
	struct aws_source *source = search->options->anonymous
					    ? create(search, AWS_ANONYMOUS, "none (anonymous)")
					    : from_anywhere(&chain);

	for (const struct aws_source *link = source; link; link = link->base)
		if (fields_error(&link->words))
			aws_search_fail(search, "out of memory");
	if (!search->error)
		return source;
	aws_source_free(source);
	return NULL;
}
