#include "rejection.h"

#include <string.h>

enum aws_blame aws_blame_of(const char *code)
{
	static const struct {
		const char *code;
		enum aws_blame blame;
	} codes[] = {
		{ "InvalidAccessKeyId", AWS_BLAME_ID },
		{ "InvalidClientTokenId", AWS_BLAME_ID }, /* STS's code for the same error */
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
