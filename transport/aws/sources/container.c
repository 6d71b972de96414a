/* Keys from the credentials endpoint of a container, as in ECS or EKS Pod Identity. */
#include "http_client.h"

int aws_fetch_from_container(const struct aws_fetch *fetch, const struct aws_source *source,
			     struct aws_keys **out)
{
	struct aws_client client = { .fetch = fetch, .source = source };
	int ret = source->path ? aws_client_read_token_file(&client) : 0;

	if (source->token)
		strbuf_puts(&client.token, source->token);
	if (client.token.len)
		fields_add(&client.headers, "authorization", client.token.data);
	return aws_client_finish(&client,
				 ret ?: aws_client_send(&client, "GET", source->target, ""), out);
}
