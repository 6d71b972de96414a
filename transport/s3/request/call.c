#include "call.h"

void s3_release_attempt(struct s3_call *call)
{
	struct s3_attempt *attempt = &call->attempt;

	http_call_reset(&call->http);
	fields_free(&attempt->headers);
	strbuf_free(&attempt->xml);
	strbuf_free(&attempt->url);
	aws_keys_put(attempt->keys);
	if (attempt->server) {
		call->choice.avoid = attempt->server;
		s3_server_put(attempt->server);
	}
	*attempt = (struct s3_attempt){ 0 };
}
