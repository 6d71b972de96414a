/* Refusals that other keys, or another server, might not meet. */
#include <string.h>

#include "s3/client.h"

bool s3_keys_are_invalid(const struct s3_call *call)
{
	return call->blame == AWS_BLAME_ID || call->blame == AWS_BLAME_TOKEN;
}

/* The refusal of a HEAD has no code, and not every store has one for a session that is over. */
static bool may_be_expired_session(const struct s3_call *call, const char *code)
{
	if (!*code)
		return call->req->op == STORE_HEAD;
	return call->keys->token && strcmp(code, "AccessDenied") == 0;
}

static bool have_expired(const struct s3_call *call)
{
	time_t expire_at = aws_provider_status(call->s3->provider).expire_at;

	return expire_at && expire_at <= time(NULL) + call->corrections.skew;
}

bool s3_should_renew_keys(struct s3_call *call)
{
	const struct http_reply *http = &call->http.reply;
	char code[S3_CODE_SIZE];

	call->blame = AWS_BLAME_NOTHING;
	call->waiter.certain = false;
	if (!call->keys || http->error)
		return false;
	if (http->status != 400 && http->status != 401 && http->status != 403) {
		if (!call->keys->accepted && (http_succeeded(http) || http->status == 404))
			call->keys->accepted = true;
		return false;
	}
	s3_error_code(call, code);
	call->blame = aws_blame_of(code);
	call->waiter.refused = call->keys;
	call->waiter.certain = call->blame || have_expired(call);
	call->waiter.deadline = call->deadline;
	/* While mounting, they have only just been fetched. */
	return call->s3->connected && (call->blame || may_be_expired_session(call, code));
}

void s3_advise_on_keys(const struct s3_call *call, const char *code, struct strbuf *out)
{
	const struct aws_source *source = call->s3->config.credentials;
	struct aws_provider_status status = aws_provider_status(call->s3->provider);
	bool denied = strcmp(code, "AccessDenied") == 0;
	enum aws_blame blame = aws_blame_of(code);

	if (blame && *status.trouble.msg)
		strbuf_puts(out, status.trouble.msg);
	else if (blame || (denied && !call->keys))
		aws_advise(source, blame, out);
	else if (denied && !call->s3->connected)
		strbuf_printf(out, "allow s3:ListBucket for the keys from %s%s", source->name,
			      call->s3->config.requester_pays ? "" : ", or try requester_pays");
}

bool s3_ask_another_server(struct s3_call *call)
{
	if (!call->shut_out || call->suspect || call->choice.server ||
	    !s3_server_get_if_others_up(call->server))
		return false;
	call->suspect = call->server;
	call->suspect_status = call->http.reply.status;
	return true;
}

void s3_compare_servers(struct s3_call *call)
{
	const struct http_reply *http = &call->http.reply;
	struct err why;

	if (!call->suspect)
		return;
	err_format(&why, "it has refused with HTTP %ld what another server takes",
		   call->suspect_status);
	if (call->server && call->server != call->suspect && http->status && http->status < 500 &&
	    !call->shut_out)
		s3_server_mark_down(call->suspect, why.msg);
	s3_server_put(call->suspect);
}
