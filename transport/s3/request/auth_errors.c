#include "auth_errors.h"

#include <string.h>

#include "error_mapping.h"

bool s3_keys_are_invalid(const struct s3_call *call)
{
	return call->attempt.blame == AWS_BLAME_ID || call->attempt.blame == AWS_BLAME_TOKEN;
}

/*
 * Whether a refusal may be due to expired credentials, although its error code does not say so. The
 * reply to a HEAD has no error code, and some stores answer an expired session with a plain
 * AccessDenied.
 */
static bool may_be_expired_session(const struct s3_call *call, const char *code)
{
	if (!*code)
		return call->req->op == STORE_HEAD;
	return call->attempt.keys->token && strcmp(code, "AccessDenied") == 0;
}

static bool have_expired(const struct s3_call *call)
{
	time_t expire_at = aws_provider_status(call->s3->provider).expire_at;

	return expire_at && expire_at <= time(NULL) + call->attempt.corrections.skew;
}

bool s3_should_renew_keys(struct s3_call *call)
{
	const struct http_reply *http = &call->http.reply;
	char code[S3_CODE_SIZE];

	call->attempt.blame = AWS_BLAME_NOTHING;
	call->waiter.certain = false;
	if (!call->attempt.keys || http->error)
		return false;
	if (http->status != 400 && http->status != 401 && http->status != 403) {
		if (!call->attempt.keys->accepted && (http_succeeded(http) || http->status == 404))
			call->attempt.keys->accepted = true;
		return false;
	}
	s3_error_code(call, code);
	call->attempt.blame = aws_blame_of(code);
	call->waiter.refused = call->attempt.keys;
	call->waiter.certain = call->attempt.blame || have_expired(call);
	call->waiter.deadline = call->time.deadline;
	/* While mounting, the credentials are fresh, so fetching them again is pointless. */
	return call->s3->connected && (call->attempt.blame || may_be_expired_session(call, code));
}
