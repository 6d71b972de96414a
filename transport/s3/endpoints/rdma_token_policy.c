#include "rdma_token_policy.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/thread.h"

const enum store_op s3_token_ops[] = { STORE_GET, STORE_PUT, STORE_UPLOAD_PART, STORE_OPS };

void s3_tokens_init(struct s3_token_policy *tokens, const struct s3_rdma_dialect *dialect,
		    const char *label)
{
	*tokens = (struct s3_token_policy){ .dialect = dialect, .label = label };
	nosleep_mutex_init(&tokens->lock.mutex);
	s3_tokens_reset(tokens, NULL);
}

void s3_tokens_fini(struct s3_token_policy *tokens)
{
	pthread_mutex_destroy(&tokens->lock.mutex);
}

void s3_tokens_reset(struct s3_token_policy *tokens, const struct s3_token_proof *proof)
{
	LOCK_GUARD(&tokens->lock);

	tokens->idle = false;
	tokens->proof = proof ? *proof : (struct s3_token_proof){ 0 };
	for (const enum store_op *op = s3_token_ops; *op != STORE_OPS; op++) {
		tokens->backoff[*op] = (struct token_backoff){ 0 };
		if (!proof)
			err_format(&tokens->proof.why_not[*op], "its token has not been tried yet");
	}
}

static bool is_open_locked(const struct s3_token_policy *tokens) REQUIRES(s3_token_lock)
{
	return tokens->dialect->header && !tokens->off && !tokens->dialect->fabric->outage;
}

bool s3_token_eligible(const struct s3_rdma_dialect *dialect, const struct store_req *req)
{
	return dialect->header && req->data.len && req->data.len <= STORE_TOKEN_MAX &&
	       req->data.block && req->data.block->fabric == dialect->fabric;
}

bool s3_tokens_admit(struct s3_token_policy *tokens, const struct store_req *req)
{
	LOCK_GUARD(&tokens->lock);

	return req->route == STORE_ROUTE_PROBE ||
	       (is_open_locked(tokens) && tokens->proof.proved[req->op] &&
		token_backoff_admit(&tokens->backoff[req->op], req->data.len, clock_now()));
}

static size_t limit_locked(const struct s3_token_policy *tokens, enum store_op op, int64_t now)
	REQUIRES(s3_token_lock)
{
	if (!is_open_locked(tokens) || !tokens->proof.proved[op])
		return 0;
	return MIN(token_backoff_limit(&tokens->backoff[op], now), STORE_TOKEN_MAX);
}

size_t s3_tokens_limit(struct s3_token_policy *tokens, enum store_op op)
{
	LOCK_GUARD(&tokens->lock);

	return limit_locked(tokens, op, clock_now());
}

/* Describe which transfers of @op go by HTTP, and why. Return: whether any do. */
static bool explain_locked(const struct s3_token_policy *tokens, enum store_op op, struct err *out)
	REQUIRES(s3_token_lock)
{
	const struct token_backoff *backoff = &tokens->backoff[op];
	const char *name = store_op_name(op), *failure = tokens->last_failure[op].msg;

	if (!tokens->proof.proved[op])
		err_format(out, "%s goes by HTTP: %s", name, tokens->proof.why_not[op].msg);
	else if (backoff->active && backoff->limit)
		err_format(out, "%s goes by HTTP above %" PRIu64 " KiB: %s", name,
			   backoff->limit / KIB, failure);
	else if (backoff->active)
		err_format(out, "%s goes by HTTP for now, as %s tokens keep failing: %s", name,
			   tokens->dialect->fabric->ops->name, failure);
	else
		return false;
	return true;
}

void s3_tokens_status(struct s3_token_policy *tokens, struct s3_token_status *out)
{
	const struct s3_rdma_dialect *dialect = tokens->dialect;
	const char *name = dialect->fabric->ops->name, *outage = dialect->fabric->outage;
	LOCK_GUARD(&tokens->lock);
	bool in_use = is_open_locked(tokens) && tokens->proof.count && !tokens->idle;

	*out = (struct s3_token_status){ .transport = in_use ? name : fabric_http()->ops->name };
	if (!dialect->header || tokens->off) {
		out->reason = tokens->off ? tokens->cause : dialect->why_none;
		return;
	}
	if (outage) {
		err_format(&out->reason, "%s: %s", name, outage);
		return;
	}
	for (const enum store_op *op = s3_token_ops; *op != STORE_OPS; op++) {
		struct err so_far = out->reason, more;

		/*
		 * Pass time 0, at which no trial transfer is due, to get the backoff's own limit.
		 */
		out->limits[*op] = limit_locked(tokens, *op, 0);
		if (explain_locked(tokens, *op, &more))
			err_format(&out->reason, "%s%s%s", so_far.msg, *so_far.msg ? "; " : "",
				   more.msg);
	}
}

void s3_tokens_succeed(struct s3_token_policy *tokens, const struct store_req *req)
{
	DEFER_LOGS();
	LOCK_GUARD(&tokens->lock);

	tokens->idle = false;
	if (token_backoff_succeed(&tokens->backoff[req->op], req->data.len))
		log_info("%s%s goes by %s again", tokens->label, store_op_name(req->op),
			 tokens->dialect->fabric->ops->name);
}

void s3_tokens_fail(struct s3_token_policy *tokens, const struct store_req *req, bool refused)
{
	struct token_backoff *backoff = &tokens->backoff[req->op];
	DEFER_LOGS();
	LOCK_GUARD(&tokens->lock);
	struct err text;

	/* Ignore the failures of transfers that were still under way when tokens were stopped. */
	if (!is_open_locked(tokens) || !tokens->proof.proved[req->op] ||
	    !token_backoff_fail(backoff, req->data.len, refused, clock_now()))
		return;
	tokens->idle |= !backoff->limit;
	tokens->last_failure[req->op] = req->reply.err;
	explain_locked(tokens, req->op, &text);
	log_warn("%s%s", tokens->label, text.msg);
}

void s3_tokens_shorten_backoff(struct s3_token_policy *tokens, enum store_op op)
{
	LOCK_GUARD(&tokens->lock);

	token_backoff_shorten(&tokens->backoff[op], clock_now());
}

void s3_tokens_disable(struct s3_token_policy *tokens, const char *why)
{
	DEFER_LOGS();
	LOCK_GUARD(&tokens->lock);

	if (!tokens->off) {
		tokens->off = true;
		err_format(&tokens->cause, "%s", why);
		log_warn("%susing HTTP from now on: %s", tokens->label, why);
	}
}
