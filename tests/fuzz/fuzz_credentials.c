/*
 * Fuzzes AWS's config and credentials files, and the replies of the sources of credentials.
 *
 * The input has three sections, separated by lines of "===": the config file, the credentials file,
 * and a script of server replies as in http_fixture.h. The whole input is also parsed as the JSON
 * of a credential_process and as the XML of STS. No process is run. The secret in the token file
 * and in the seeds is "hunter2", and error messages must not reveal it.
 */
#include "http_fixture.h"

#include "aws/fetch.h"
#include "base/clock.h"

#define SECRET "hunter2"

int __wrap_aws_read_file(const char *path, struct strbuf *out, struct err *err);

static struct input config, credentials;

int __wrap_aws_read_file(const char *path, struct strbuf *out, struct err *err)
{
	struct input text = input_of(SECRET "\n");

	if (same_text(path, "/dev/null") || same_text(path, "/dev/zero"))
		text = same_text(path, "/dev/null") ? config : credentials;
	strbuf_add(out, text.data, strnlen(text.data, text.len));
	return 0;
}

static void require_valid_keys(struct aws_keys *keys)
{
	require(*keys->access_key && !strpbrk(keys->access_key, " \r\n") && *keys->secret_key);
	require(!keys->token || (*keys->token && !strpbrk(keys->token, " \r\n")));
	require(keys->expire_at >= 0);
	aws_keys_put(keys);
}

static void try_reply(struct input input,
		      int (*read)(const struct strbuf *, struct aws_keys **, struct err *))
{
	struct strbuf text = { 0 };
	struct aws_keys *keys;
	struct err err;

	strbuf_add(&text, input.data, input.len);
	if (read(&text, &keys, &err))
		require(!strstr(err.msg, SECRET));
	else
		require_valid_keys(keys);
	strbuf_free(&text);
}

static bool uses_only_the_fixture(const struct aws_source *source)
{
	for (; source; source = source->base)
		if (source->kind == AWS_PROCESS ||
		    (source->origin && !same_text(source->origin, FIXTURE_ENDPOINT)))
			return false;
	return true;
}

static void try_source(const struct aws_source *source, struct input script, bool may_be_quoted)
{
	struct err err = { "" };
	struct aws_fetch fetch = { .deadline = 6 * SEC, .err = &err };
	struct aws_keys *keys = NULL;

	fixture_set_replies(script);
	if (aws_fetch(&fetch, source, &keys))
		require(!keys && *err.msg && (may_be_quoted || !strstr(err.msg, SECRET)));
	else
		require_valid_keys(keys);
	fixture_reset();
}

/*
 * A message may name a profile, a role or a path. If the input has put the secret in one of those,
 * it is no fault for the secret to appear.
 */
static bool names_hold_secret(const struct aws_source *source)
{
	return source && (strstr(source->name, SECRET) || strstr(source->path ?: "", SECRET) ||
			  names_hold_secret(source->base));
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	clearenv();
	setenv("HOME", "/nonexistent", 1);
	setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", FIXTURE_ENDPOINT, 1);
	setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", FIXTURE_ENDPOINT "/agent", 1);
	setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "/token", 1);
	return setenv("AWS_ENDPOINT_URL_STS", FIXTURE_ENDPOINT, 1);
}

void fuzz_one(struct input input)
{
	const struct aws_options options = { .config_file = "/dev/null",
					     .credentials_file = "/dev/zero" };
	struct aws_settings found;
	struct err err = { "" };

	try_reply(input, aws_keys_from_json);
	try_reply(input, aws_keys_from_xml);
	config = take_until(&input, "\n===\n");
	credentials = take_until(&input, "\n===\n");
	if (aws_settings_find(&options, &found, &err)) {
		require(strstr(err.msg, "/dev/"));
	} else {
		require(*found.endpoint && *found.region && !strpbrk(found.region, "/@ \r\n"));
		require(!found.ca_bundle || *found.ca_bundle == '/');
		require(found.source || *found.no_source.msg);
		if (found.source && uses_only_the_fixture(found.source))
			try_source(found.source, input, names_hold_secret(found.source));
	}
	aws_settings_free(&found);
}
