/* Gets a role's keys from STS, by an AssumeRole request signed with the base source's keys. */
#include <string.h>

#include "base/clock.h"
#include "http_client.h"

static int sign(struct aws_client *client, const struct aws_keys *keys)
{
	static const struct fields no_query;
	const struct aws_source *source = client->source;
	char date[DATE_SIZE], hash[SIGV4_HEX_SIZE];
	struct sigv4_request request = {
		.scope = { .time = date, .region = source->region, .service = "sts" },
		.method = "POST",
		.path = source->target,
		.query = &no_query,
		.headers = &client->headers,
		.payload_hash = hash,
	};

	date_format(DATE_AMZ, time(NULL), date);
	fields_add(&client->headers, "host", strrchr(source->origin, '/') + 1);
	fields_add(&client->headers, "x-amz-date", date);
	strbuf_puts(&client->token, keys->token ?: "");
	if (sigv4_hash(strbuf_str(&client->form), client->form.len, hash) ||
	    aws_keys_sign(keys, &request, &client->headers))
		return err_nomem(client->fetch->err);
	return 0;
}

int aws_fetch_by_assume_role(const struct aws_fetch *fetch, const struct aws_source *source,
			     const struct aws_keys *base_keys, struct aws_keys **out)
{
	struct aws_client client = { .fetch = fetch, .source = source };
	int ret;

	aws_client_add_sts_form(&client);
	ret = sign(&client, base_keys);
	return aws_client_finish(&client,
				 ret ?: aws_client_send(&client, "POST", source->target, ""), out);
}
