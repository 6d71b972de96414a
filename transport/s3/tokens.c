/* Which requests get a token, and what the server's answer to one is worth. */
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "client.h"

enum {
	FAILURES_BEFORE_REST = 3,
	REST_SECONDS = 30
};

void s3_tokens_init(struct s3_tokens *tokens)
{
	*tokens = (struct s3_tokens){ .fabric = fabric_http() };
	pthread_mutex_init(&tokens->lock, NULL);
	err_format(&tokens->reason, "RDMA is switched off");
}

void s3_tokens_fini(struct s3_tokens *tokens)
{
	tokens->fabric->ops->close(tokens->fabric);
	pthread_mutex_destroy(&tokens->lock);
}

struct fabric *s3_fabric(struct s3 *s3)
{
	return s3->tokens.fabric;
}

void s3_drop_fabric(struct s3 *s3, const char *reason)
{
	s3_tokens_fini(&s3->tokens);
	s3_tokens_init(&s3->tokens);
	err_format(&s3->tokens.reason, "%s", reason);
}

static bool allowed_locked(const struct s3_tokens *tokens, enum store_op op)
{
	return tokens->proved[op] && tokens->rest_until <= clock_now();
}

bool s3_tokens_usable(struct s3_tokens *tokens, const struct store_req *req)
{
	const struct fabric_block *block = req->data.block;

	if (!req->data.len || !block || block->fabric != tokens->fabric ||
	    !block->fabric->ops->token_header)
		return false;

	LOCK_GUARD(&tokens->lock);
	return req->route == STORE_ROUTE_PROBE || allowed_locked(tokens, req->op);
}

void s3_tokens_status(struct s3_tokens *tokens, struct s3_status *out)
{
	LOCK_GUARD(&tokens->lock);

	if (allowed_locked(tokens, STORE_GET)) {
		out->transport = tokens->fabric->ops->name;
	} else {
		out->transport = fabric_http()->ops->name;
		out->reason = tokens->reason;
	}
}

static void note_success(struct s3_tokens *tokens)
{
	LOCK_GUARD(&tokens->lock);

	tokens->failures = 0;
}

void s3_tokens_give_up(struct s3_tokens *tokens, const char *why)
{
	LOCK_GUARD(&tokens->lock);

	if (tokens->rest_until != FOREVER) {
		tokens->rest_until = FOREVER;
		err_format(&tokens->reason, "%s", why);
		log_warn("using HTTP from now on: %s", why);
	}
}

/* @for_good: the server took a token PUT for something else, so its proofs are worthless. */
static void note_failure(struct s3_call *call, bool for_good)
{
	struct s3_tokens *tokens = &call->s3->tokens;
	const char *why = call->req->reply.err.msg;

	if (call->req->route == STORE_ROUTE_PROBE || call->http.reply.error == -ECANCELED)
		return;
	call->s3->token_failures++;
	if (for_good)
		s3_tokens_give_up(tokens, why);

	LOCK_GUARD(&tokens->lock);
	if (tokens->rest_until <= clock_now() && ++tokens->failures >= FAILURES_BEFORE_REST) {
		tokens->rest_until = clock_now() + REST_SECONDS * SEC;
		err_format(&tokens->reason, "%s tokens keep failing: %s", tokens->fabric->ops->name,
			   why);
		log_warn("using HTTP for %d s: %s", REST_SECONDS, tokens->reason.msg);
	}
}

static bool judge_success(struct s3_call *call)
{
	struct store_req *req = call->req;
	struct token_reply reply;
	int ret = call->s3->tokens.fabric->ops->reply(&call->http.reply.headers, &reply);
	bool ignored = ret == -ENOENT, declined = !ret && reply.status == 501;

	if (!ret && (reply.status == 200 || reply.status == 204 || reply.status == 206) &&
	    reply.bytes == req->data.len) {
		call->moved_by_token = true;
		note_success(&call->s3->tokens);
		return false;
	}
	err_format(&req->reply.err, "the server %s the token of a %s",
		   ignored    ? "ignored"
		   : declined ? "declined"
			      : "botched",
		   store_op_name(req->op));
	note_failure(call, s3_sends_data(req) && !declined);
	if (req->op == STORE_GET && (ignored || declined) && call->http.reply.sunk == req->data.len)
		return req->route == STORE_ROUTE_PROBE; /* the data came in the body */
	req->reply.exposed |= !declined;
	return true;
}

bool s3_tokens_judge(struct s3_call *call)
{
	const struct http_reply *http = &call->http.reply;
	bool refused = !http->error && (http->status == 400 || http->status == 501);

	if (http_succeeded(http))
		return judge_success(call);
	if (!http->sent || (!http->error && http->status < 500 && !refused))
		return false; /* it would have gone the same way without a token */

	/* A 5xx may come from a proxy, while the server behind it is still at work. */
	s3_read_error(call);
	call->req->reply.exposed |= !refused;
	note_failure(call, false);
	return true;
}
