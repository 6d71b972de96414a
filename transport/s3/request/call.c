#include "call.h"

void s3_release_attempt(struct s3_call *call)
{
	http_call_reset(&call->http);
	fields_free(&call->headers);
	strbuf_free(&call->xml);
	strbuf_free(&call->url);
	aws_keys_put(call->keys);
	call->keys = NULL;
	if (call->server) {
		call->choice.avoid = call->server;
		s3_server_put(call->server);
	}
	call->server = NULL;
}
