/* Keys for a role, from STS in exchange for an OIDC token in a file (AssumeRoleWithWebIdentity). */
#include "base/text.h"
#include "http_client.h"

int aws_fetch_by_web_identity(const struct aws_fetch *fetch, const struct aws_source *source,
			      struct aws_keys **out)
{
	struct aws_client client = { .fetch = fetch, .source = source };
	int ret;

	aws_client_add_sts_form(&client);
	ret = aws_client_read_token_file(&client);
	strbuf_puts(&client.form, "&WebIdentityToken=");
	uri_encode(&client.form, strbuf_str(&client.token));
	return aws_client_finish(&client,
				 ret ?: aws_client_send(&client, "POST", source->target, ""), out);
}
