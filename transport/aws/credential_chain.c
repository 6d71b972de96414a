/*
 * Each from_...() function tries one kind of credentials source. It returns NULL if that kind is
 * not configured, or after a failure, which it records in the lookup.
 */
#include "credential_chain.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "aws/keys/keys.h"
#include "aws/sources/credential_process_command.h"
#include "base/parse.h"
#include "base/text.h"
#include "http/url.h"

#define CONTAINER_ORIGIN "http://169.254.170.2"
#define INSTANCE_ORIGIN "http://169.254.169.254"

enum {
	ROLES_MAX = 8 /* the most roles that may be assumed one after another */
};

struct credential_chain {
	struct aws_lookup *lookup;
	const struct aws_settings *store;
	const char *roles[ROLES_MAX]; /* the profiles visited so far, to detect a loop */
	size_t depth;
};

static struct aws_source *from_profile(struct credential_chain *chain, const char *profile);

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
static struct aws_source *create(struct aws_lookup *lookup, enum aws_source_kind kind,
				 const char *name, ...)
{
	struct aws_source *source = lookup->error ? NULL : calloc(1, sizeof(*source));
	va_list args;

	if (!source) {
		aws_lookup_fail(lookup, "out of memory");
		return NULL;
	}
	source->kind = kind;
	va_start(args, name);
	vsnprintf(source->name, sizeof(source->name), name, args);
	va_end(args);
	return source;
}

static const char *keep_secret(struct aws_lookup *lookup, struct aws_source *source,
			       const char *variable, bool in_header)
{
	const char *value = aws_env(variable).value;

	if (value && !aws_is_text(value, !in_header))
		aws_lookup_fail(lookup, "%s holds a stray blank or line end; set it again",
				variable);
	return aws_copy_string(lookup, &source->strings, value);
}

static struct aws_source *from_environment(struct aws_lookup *lookup)
{
	struct aws_source *source;

	if (!aws_env("AWS_ACCESS_KEY_ID").value)
		return NULL;
	if (!aws_env("AWS_SECRET_ACCESS_KEY").value)
		aws_lookup_fail(lookup, "no credentials: AWS_ACCESS_KEY_ID is set, so set "
					"AWS_SECRET_ACCESS_KEY too");
	source = create(lookup, AWS_ENVIRONMENT, "the environment");
	if (!source)
		return NULL;
	source->access_key = keep_secret(lookup, source, "AWS_ACCESS_KEY_ID", true);
	source->secret_key = keep_secret(lookup, source, "AWS_SECRET_ACCESS_KEY", false);
	source->token = keep_secret(lookup, source, "AWS_SESSION_TOKEN", true);
	return source;
}

static struct aws_source *from_file(struct aws_lookup *lookup, const char *profile, bool in_config)
{
	const char *path = in_config ? lookup->config_path : lookup->credentials_path;
	struct aws_source *source = NULL;
	struct aws_keys *keys = NULL;

	if (!lookup->error)
		lookup->error = aws_keys_from_ini(
			in_config ? &lookup->config : &lookup->credentials,
			aws_profile_section(profile, in_config), &keys, &lookup->err);
	if (keys)
		source = create(lookup, AWS_FILE, "profile \"%s\" in %s", profile, path);
	aws_keys_put(keys);
	if (!source)
		return NULL;
	source->path = aws_copy_string(lookup, &source->strings, path);
	source->profile = aws_copy_string(lookup, &source->strings, profile);
	source->in_config = in_config;
	return source;
}

static struct aws_source *from_process(struct aws_lookup *lookup, const char *profile)
{
	struct aws_value command = aws_profile_value(lookup, profile, "credential_process");
	struct aws_source *source =
		command.value ? create(lookup, AWS_PROCESS, "%s", command.from) : NULL;

	if (source)
		aws_parse_command(lookup, command, source);
	return source;
}

/*
 * Without TLS, a container's authorization token and the keys that it fetches must not leave the
 * host. So plain HTTP is allowed only to loopback and to the link-local addresses of the ECS and
 * EKS agents.
 */
static bool is_safe_for_secrets(const struct http_url *url)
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

static void set_server(struct aws_lookup *lookup, struct aws_source *source, struct aws_value where)
{
	struct http_url url;

	if (lookup->error || http_url_parse(where.value, &url)) {
		aws_lookup_fail(lookup, "%s must be an http:// or https:// URL", where.from);
		return;
	}
	if (source->kind == AWS_CONTAINER && !is_safe_for_secrets(&url))
		aws_lookup_fail(lookup, "%s must use https://, loopback or the container's agent",
				where.from);
	source->origin = aws_copy_string(lookup, &source->strings, url.origin);
	source->target = aws_copy_string(lookup, &source->strings, url.target);
	source->url_from = aws_copy_string(lookup, &source->strings, where.from);
	http_url_free(&url);
}

static void set_token_file(struct aws_lookup *lookup, struct aws_source *source, const char *path)
{
	source->path = aws_copy_string(lookup, &source->strings, aws_absolute_path(lookup, path));
}

static struct aws_source *from_container(struct aws_lookup *lookup)
{
	struct aws_value url = aws_env("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
	struct aws_source *source;

	if (url.value)
		url.value =
			aws_format(lookup, CONTAINER_ORIGIN "/%s", url.value + (*url.value == '/'));
	url = aws_or_env(url, "AWS_CONTAINER_CREDENTIALS_FULL_URI");
	source = url.value ? create(lookup, AWS_CONTAINER, "the container endpoint") : NULL;
	if (!source)
		return NULL;
	set_server(lookup, source, url);
	set_token_file(lookup, source, aws_env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").value);
	if (!source->path)
		source->token =
			keep_secret(lookup, source, "AWS_CONTAINER_AUTHORIZATION_TOKEN", false);
	return source;
}

/* @requested_by names the option or the line of a file that asks for instance metadata. */
static struct aws_source *from_instance(struct aws_lookup *lookup, const char *requested_by)
{
	struct aws_value url = aws_or_profile(lookup, aws_env("AWS_EC2_METADATA_SERVICE_ENDPOINT"),
					      "ec2_metadata_service_endpoint");
	struct aws_source *source;

	if (aws_env_is_true("AWS_EC2_METADATA_DISABLED"))
		aws_lookup_fail(lookup,
				"no credentials: %s asks for instance metadata; unset "
				"AWS_EC2_METADATA_DISABLED to allow that",
				requested_by);
	if (!url.value)
		url = (struct aws_value){ INSTANCE_ORIGIN, "AWS_EC2_METADATA_SERVICE_ENDPOINT" };
	source = create(lookup, AWS_INSTANCE, "instance metadata");
	if (source)
		set_server(lookup, source, url);
	return source;
}

static struct aws_source *from_named_source(struct aws_lookup *lookup, struct aws_value name)
{
	struct aws_source *source = NULL;

	if (strcasecmp(name.value, "Environment") == 0)
		source = from_environment(lookup);
	else if (strcasecmp(name.value, "EcsContainer") == 0)
		source = from_container(lookup);
	else if (strcasecmp(name.value, "Ec2InstanceMetadata") == 0)
		source = from_instance(lookup, name.from);
	else
		aws_lookup_fail(lookup,
				"%s must be Environment, EcsContainer or Ec2InstanceMetadata",
				name.from);
	if (!source)
		aws_lookup_fail(lookup, "no credentials: %s is %s, so set its variables", name.from,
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

/*
 * Find the URL of STS. The default is Amazon's STS, but only if the store is Amazon S3. Any other
 * store may use either its own STS or Amazon's, and a wrong guess would send a secret token to the
 * wrong party.
 */
static struct aws_value find_sts(struct credential_chain *chain)
{
	static const char settings[] = "AWS_ENDPOINT_URL_STS or the profile's endpoint_url";
	const struct aws_settings *store = chain->store;
	struct aws_lookup *lookup = chain->lookup;
	struct aws_value sts = aws_endpoint(lookup, "sts", "AWS_ENDPOINT_URL_STS");

	if (sts.value)
		return sts;
	if (!is_aws(store->endpoint))
		aws_lookup_fail(lookup,
				"a role needs STS, and %s names a store that is not AWS's; "
				"say where STS is with %s%s",
				store->endpoint_from, settings,
				aws_ignores_endpoints(lookup)
					? ", and set AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=false"
					: "");
	return (struct aws_value){ aws_default_endpoint(lookup, "sts", store->region), settings };
}

/* With a @token_file, the role is assumed by web identity. */
static struct aws_source *create_role(struct credential_chain *chain, const char *arn,
				      const char *session, const char *token_file)
{
	struct aws_lookup *lookup = chain->lookup;
	struct aws_value sts = find_sts(chain);
	struct aws_source *source = create(lookup, token_file ? AWS_WEB_IDENTITY : AWS_ROLE,
					   "role %s%s", arn, token_file ? ", by web identity" : "");

	if (!source)
		return NULL;
	set_server(lookup, source, sts);
	set_token_file(lookup, source, token_file);
	source->region = aws_copy_string(lookup, &source->strings, chain->store->region);
	fields_add(&source->words, "Action",
		   token_file ? "AssumeRoleWithWebIdentity" : "AssumeRole");
	fields_add(&source->words, "Version", "2011-06-15");
	fields_add(&source->words, "RoleArn", arn);
	fields_add(&source->words, "RoleSessionName", session ?: "s3rdmafs");
	return source;
}

static struct aws_source *from_web_identity(struct credential_chain *chain)
{
	const char *file = aws_env("AWS_WEB_IDENTITY_TOKEN_FILE").value;
	const char *arn = aws_env("AWS_ROLE_ARN").value;

	if (!file)
		return NULL;
	if (arn)
		return create_role(chain, arn, aws_env("AWS_ROLE_SESSION_NAME").value, file);
	aws_lookup_fail(
		chain->lookup,
		"no credentials: AWS_WEB_IDENTITY_TOKEN_FILE is set, so set AWS_ROLE_ARN too");
	return NULL;
}

/*
 * Follow a source_profile setting. If the profile that it names has static keys, use those keys and
 * ignore that profile's role. This lets a profile name itself as its source.
 */
static struct aws_source *from_source_profile(struct credential_chain *chain, struct aws_value name)
{
	struct aws_lookup *lookup = chain->lookup;
	struct aws_source *source;

	if (!aws_has_profile(lookup, name.value))
		aws_lookup_fail(lookup,
				"%s names a profile that is in neither file; check its "
				"spelling and letter case",
				name.from);
	source = from_file(lookup, name.value, false) ?: from_file(lookup, name.value, true);
	if (source || lookup->error)
		return source;
	for (size_t i = 0; i < chain->depth; i++)
		if (strcmp(chain->roles[i], name.value) == 0)
			aws_lookup_fail(lookup, "%s makes a loop; lead it to a profile with keys",
					name.from);
	if (chain->depth == ROLES_MAX)
		aws_lookup_fail(lookup, "%s makes a chain of over %d roles; shorten it", name.from,
				ROLES_MAX);
	source = lookup->error ? NULL : from_profile(chain, name.value);
	if (!source)
		aws_lookup_fail(lookup, "no credentials: %s names a profile without any; add them",
				name.from);
	return source;
}

/* Find the source of the keys that will sign the AssumeRole request for @profile's role. */
static struct aws_source *find_base(struct credential_chain *chain, const char *profile,
				    struct aws_value arn)
{
	struct aws_value other = aws_profile_value(chain->lookup, profile, "source_profile");
	struct aws_value named = aws_profile_value(chain->lookup, profile, "credential_source");

	chain->roles[chain->depth++] = profile;
	if (other.value && !named.value)
		return from_source_profile(chain, other);
	if (named.value && !other.value)
		return from_named_source(chain->lookup, named);
	aws_lookup_fail(chain->lookup,
			"%s needs just one of source_profile, credential_source and "
			"web_identity_token_file",
			arn.from);
	return NULL;
}

static void add_role_parameters(struct aws_lookup *lookup, const char *profile,
				struct aws_source *role)
{
	struct aws_value duration = aws_profile_value(lookup, profile, "duration_seconds");
	struct aws_value external = aws_profile_value(lookup, profile, "external_id");
	struct aws_value mfa = aws_profile_value(lookup, profile, "mfa_serial");
	uint64_t seconds;

	if (mfa.value)
		aws_lookup_fail(lookup,
				"%s needs an MFA code, which a mount cannot ask for; use a "
				"credential_process that supplies one, or a role without MFA",
				mfa.from);
	if (duration.value && (parse_u64(duration.value, &seconds) || !seconds))
		aws_lookup_fail(lookup, "%s must be a whole number of seconds", duration.from);
	if (duration.value)
		fields_add(&role->words, "DurationSeconds", duration.value);
	if (external.value && role->kind == AWS_ROLE)
		fields_add(&role->words, "ExternalId", external.value);
}

static struct aws_source *from_role(struct credential_chain *chain, const char *profile)
{
	struct aws_lookup *lookup = chain->lookup;
	struct aws_value arn = aws_profile_value(lookup, profile, "role_arn");
	struct aws_value token = aws_profile_value(lookup, profile, "web_identity_token_file");
	struct aws_source *role;

	if (token.value && !arn.value)
		aws_lookup_fail(lookup, "%s needs a role_arn beside it", token.from);
	if (!arn.value)
		return NULL;
	role = create_role(chain, arn.value,
			   aws_profile_value(lookup, profile, "role_session_name").value,
			   token.value);
	if (role)
		add_role_parameters(lookup, profile, role);
	if (role && !token.value)
		role->base = find_base(chain, profile, arn);
	return role;
}

/* Try every kind of source that @profile can configure, except a role. */
static struct aws_source *from_plain_profile(struct aws_lookup *lookup, const char *profile)
{
	struct aws_source *source = from_file(lookup, profile, false);
	struct aws_value named, sso;

	source = source ?: from_process(lookup, profile) ?: from_file(lookup, profile, true);
	if (source)
		return source;
	sso = aws_profile_value(lookup, profile, "sso_session");
	if (!sso.value)
		sso = aws_profile_value(lookup, profile, "sso_start_url");
	if (sso.value)
		aws_lookup_fail(lookup,
				"%s: SSO is not supported; use another profile, with "
				"\"credential_process = aws configure export-credentials "
				"--profile %s --format process\"",
				sso.from, profile);
	named = aws_profile_value(lookup, profile, "credential_source");
	return named.value ? from_named_source(lookup, named) : NULL;
}

static struct aws_source *from_profile(struct credential_chain *chain, const char *profile)
{
	return from_role(chain, profile) ?: from_plain_profile(chain->lookup, profile);
}

/*
 * Try every source, in order. If an option names a profile or a credentials file, skip the keys and
 * the web identity in the environment.
 */
static struct aws_source *from_anywhere(struct credential_chain *chain)
{
	struct aws_lookup *lookup = chain->lookup;
	const struct aws_options *options = lookup->options;
	bool named = options->profile || options->credentials_file;
	struct aws_source *source = named ? NULL : from_environment(lookup);

	source = source ?: from_role(chain, lookup->profile);
	if (!source && !named)
		source = from_web_identity(chain);
	source = source ?: from_plain_profile(lookup, lookup->profile) ?: from_container(lookup);
	if (!source && options->imds)
		source = from_instance(lookup, "imds");
	if (!source)
		aws_lookup_fail(lookup,
				"no credentials: %sgive profile \"%s\" an aws_access_key_id and an "
				"aws_secret_access_key in %s, or use the option imds or anonymous",
				named ? "" : "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, ",
				lookup->profile, lookup->credentials_path ?: "credentials_file=");
	return source;
}

struct aws_source *aws_choose_source(struct aws_lookup *lookup, const struct aws_settings *store)
{
	struct credential_chain chain = { .lookup = lookup, .store = store };
	struct aws_source *source = lookup->options->anonymous
					    ? create(lookup, AWS_ANONYMOUS, "none (anonymous)")
					    : from_anywhere(&chain);

	for (const struct aws_source *link = source; link; link = link->base)
		if (fields_error(&link->words))
			aws_lookup_fail(lookup, "out of memory");
	if (!lookup->error)
		return source;
	aws_source_free(source);
	return NULL;
}
