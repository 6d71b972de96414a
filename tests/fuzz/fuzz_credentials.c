/*
 * AWS's credentials and config files, and what a source of keys answers.
 *
 * The input is the config file; after a line of "===" the credentials file; and after another the
 * servers' replies, as in http_fixture.h. All of it is also read as a process's output and as STS's.
 * No process is run. "hunter2" is the secret in the token's file, and in the seeds' values.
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

static void require_fit(struct aws_keys *keys)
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
		require_fit(keys);
	strbuf_free(&text);
}

static bool stays_in_bed(const struct aws_source *source)
{
	for (; source; source = source->base)
		if (source->kind == AWS_PROCESS ||
		    (source->origin && !same_text(source->origin, BED_ENDPOINT)))
			return false;
	return true;
}

static void try_source(const struct aws_source *source, struct input script, bool may_be_quoted)
{
	struct err err = { "" };
	struct aws_fetch fetch = { .deadline = 6 * SEC, .err = &err };
	struct aws_keys *keys = NULL;

	bed_play(script);
	if (aws_fetch(&fetch, source, &keys))
		require(!keys && *err.msg && (may_be_quoted || !strstr(err.msg, SECRET)));
	else
		require_fit(keys);
	bed_reset();
}

/* A message may name a profile or a role, and so whatever has strayed into one. */
static bool names_hold_secret(const struct aws_source *source)
{
	return source && (strstr(source->name, SECRET) || strstr(source->path ?: "", SECRET) ||
			  names_hold_secret(source->base));
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	clearenv();
	setenv("HOME", "/nonexistent", 1);
	setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", BED_ENDPOINT, 1);
	setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", BED_ENDPOINT "/agent", 1);
	setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "/token", 1);
	return setenv("AWS_ENDPOINT_URL_STS", BED_ENDPOINT, 1);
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
		if (found.source && stays_in_bed(found.source))
			try_source(found.source, input, names_hold_secret(found.source));
	}
	aws_settings_free(&found);
}
