/*
 * What the answer to a token is worth. docs/rdma.md lists how the servers differ.
 *
 * Only two answers show that nothing more will touch the window: that the transfer is done, and
 * that the server would not begin it. After any other the window is exposed.
 */
#include <string.h>

#include "client.h"

enum {
	NOT_IMPLEMENTED = 501
};

static bool is_probe(const struct s3_call *call)
{
	return call->req->route == STORE_ROUTE_PROBE;
}

static enum s3_token_fate succeed(struct s3_call *call)
{
	call->moved_by_token = true;
	if (!is_probe(call))
		s3_tokens_succeed(&call->s3->tokens, call->req);
	return S3_TOKEN_DONE;
}

/* The reply has its message already. */
static enum s3_token_fate fail(struct s3_call *call, int result, bool refused)
{
	call->req->reply.result = result;
	if (!is_probe(call) && call->http.reply.error != -ECANCELED) {
		call->s3->token_failures++;
		s3_tokens_fail(&call->s3->tokens, call->req, refused);
	}
	return S3_TOKEN_SPOILT;
}

static void describe(struct s3_call *call, const char *treatment)
{
	err_format(&call->req->reply.err, "the server %s the token", treatment);
}

/* An upload that it took for something else has been stored, so the proofs are worthless. */
static enum s3_token_fate mishandled(struct s3_call *call, const char *treatment)
{
	describe(call, treatment);
	call->req->reply.exposed = true;
	if (s3_sends_data(call->req) && !is_probe(call))
		s3_tokens_give_up(&call->s3->tokens, call->req->reply.err.msg);
	return fail(call, -EPROTO, false);
}

/* It may have begun by RDMA all the same, and have fallen back when that failed. */
static enum s3_token_fate answered_in_body(struct s3_call *call, bool declined)
{
	describe(call, declined ? "declined" : "ignored");
	call->req->reply.exposed = true;
	fail(call, declined ? -EOPNOTSUPP : -EPROTO, true);
	return is_probe(call) ? S3_TOKEN_SPOILT : S3_TOKEN_DONE;
}

static bool is_success(unsigned status)
{
	return status == 200 || status == 204 || status == 206;
}

static enum s3_token_fate judge_success(struct s3_call *call, int parsed,
					const struct token_reply *reply)
{
	const struct store_req *req = call->req;
	bool silent = parsed == -ENOENT, declined = !parsed && reply->status == NOT_IMPLEMENTED;

	if (req->op == STORE_GET && (silent || declined) && call->http.reply.sunk == req->data.len)
		return answered_in_body(call, declined);
	if (declined) {
		describe(call, "declined");
		call->req->reply.exposed |= req->op == STORE_GET;
		return fail(call, -EOPNOTSUPP, true);
	}
	if (reply->bytes != req->data.len || call->http.reply.sunk)
		return mishandled(call, "botched");
	if (!parsed && is_success(reply->status)) {
		call->moved_range = reply->status == 206;
		return succeed(call);
	}
	if (silent && call->s3->tokens.proof.foreign && req->op != STORE_UPLOAD_PART)
		return req->op == STORE_GET ? succeed(call) : S3_TOKEN_UNCONFIRMED;
	return mishandled(call, silent ? "ignored" : "botched");
}

/* Whether the status is about the object, and so would be the same without a token. */
static bool is_about_object(long status)
{
	return status == 404 || status == 409 || status == 412 || status == 416;
}

static enum s3_token_fate judge_failure(struct s3_call *call, bool declined)
{
	const struct http_reply *http = &call->http.reply;
	bool never_began = !http->error && (http->status < 500 || http->status == NOT_IMPLEMENTED);
	bool by_server = !http->error && http->status != 502 && http->status != 504;

	if (!http->sent || (!http->error && !declined && is_about_object(http->status)))
		return S3_TOKEN_DONE;
	s3_read_error(call);
	/* A 5xx may come from a proxy, while the server behind it is still at work. */
	call->req->reply.exposed |= !never_began;
	if (call->req->reply.result == -EACCES && !declined)
		return S3_TOKEN_SPOILT; /* hardly the token's fault, but one more try will tell */
	return fail(call, never_began ? -EOPNOTSUPP : -EIO, by_server);
}

enum s3_token_fate s3_judge_token(struct s3_call *call)
{
	struct token_reply reply = { .bytes = call->req->data.len };
	int ret = call->s3->tokens.proof.fabric->ops->reply(&call->http.reply.headers, &reply);

	if (http_succeeded(&call->http.reply))
		return judge_success(call, ret, &reply);
	return judge_failure(call, !ret && reply.status == NOT_IMPLEMENTED);
}

enum s3_token_fate s3_judge_confirmation(struct s3_call *call, const struct store_reply *head)
{
	const char *header = fields_get(&call->http.reply.headers, "etag");
	char etag[STORE_ETAG_SIZE];

	if (head->result || !header || s3_copy_etag(header, etag) ||
	    strcmp(etag, head->object.etag) != 0) {
		describe(call, "did not confirm");
		call->req->reply.exposed = true;
		return fail(call, -EIO, false);
	}
	return head->object.size == call->req->data.len ? succeed(call)
							: mishandled(call, "ignored");
}
