#include "fetch.h"

#include <string.h>

#include "aws/config/lookup.h"
#include "base/clock.h"

static int fetch_from_file(const struct aws_source *source, struct aws_keys **out, struct err *err)
{
	struct aws_section section = aws_profile_section(source->profile, source->in_config);
	struct aws_keys *keys = NULL;
	struct aws_ini ini;
	int ret = aws_ini_load(source->path, &ini, err);

	ret = ret ?: aws_keys_from_ini(&ini, section, &keys, err);
	aws_ini_free(&ini);
	if (!keys)
		return ret
			       ?: err_set(err, -ENOKEY, "%s has no keys now; restore them",
					  source->name);
	*out = keys;
	return 0;
}

int aws_fetch(const struct aws_fetch *fetch, const struct aws_source *source, struct aws_keys **out)
{
	switch (source->kind) {
	case AWS_ENVIRONMENT:
		return aws_keys_create(source->access_key, source->secret_key, source->token, out,
				       fetch->err);
	case AWS_FILE:
		return fetch_from_file(source, out, fetch->err);
	case AWS_PROCESS:
		return aws_fetch_from_process(fetch, source, out);
	case AWS_ROLE:
	case AWS_WEB_IDENTITY:
		return aws_fetch_from_sts(fetch, source, out);
	case AWS_CONTAINER:
		return aws_fetch_from_container(fetch, source, out);
	case AWS_INSTANCE:
		return aws_fetch_from_instance(fetch, source, out);
	default:
		return 0;
	}
}

int aws_source_try(const struct aws_source *source, const char *ca_bundle, int64_t limit,
		   time_t *expire_at, struct err *err)
{
	static const atomic_bool never;
	struct aws_fetch fetch = { NULL, clock_now() + limit, &never, err };
	struct aws_keys *keys = NULL;
	int ret = http_engine_create(ca_bundle, &fetch.http);

	if (ret)
		return err_set(err, ret, "cannot start the HTTP client: %s", strerror(-ret));
	ret = aws_fetch(&fetch, source, &keys);
	*expire_at = keys ? keys->expire_at : 0;
	aws_keys_put(keys);
	http_engine_destroy(fetch.http);
	return ret;
}

enum aws_blame aws_blame_of(const char *code)
{
	static const struct {
		const char *code;
		enum aws_blame blame;
	} codes[] = {
		{ "InvalidAccessKeyId", AWS_BLAME_ID },
		{ "InvalidClientTokenId", AWS_BLAME_ID }, /* STS's word for the same */
		{ "SignatureDoesNotMatch", AWS_BLAME_SECRET },
		{ "ExpiredToken", AWS_BLAME_TOKEN },
		{ "InvalidToken", AWS_BLAME_TOKEN },
		{ "InvalidTokenId", AWS_BLAME_TOKEN },
		{ "TokenRefreshRequired", AWS_BLAME_TOKEN },
	};

	for (size_t i = 0; i < ARRAY_SIZE(codes); i++)
		if (strcmp(code, codes[i].code) == 0)
			return codes[i].blame;
	return AWS_BLAME_NOTHING;
}

void aws_advise(const struct aws_source *source, enum aws_blame blame, struct strbuf *out)
{
	static const struct {
		const char *verb, *variable, *key;
	} parts[] = {
		[AWS_BLAME_ID] = { "check", "AWS_ACCESS_KEY_ID", "aws_access_key_id" },
		[AWS_BLAME_SECRET] = { "check", "AWS_SECRET_ACCESS_KEY", "aws_secret_access_key" },
		[AWS_BLAME_TOKEN] = { "renew", "AWS_SESSION_TOKEN", "aws_session_token" },
	};

	if (source->kind == AWS_ANONYMOUS)
		strbuf_puts(out, "that is not public; give keys in place of anonymous");
	else if (source->kind == AWS_ENVIRONMENT)
		strbuf_printf(out, "%s %s", parts[blame].verb, parts[blame].variable);
	else if (source->kind == AWS_FILE)
		strbuf_printf(out, "%s %s of %s", parts[blame].verb, parts[blame].key,
			      source->name);
	else
		strbuf_printf(out, "check that the keys from %s are current, and for this store",
			      source->name);
}
