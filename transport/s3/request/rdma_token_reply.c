#include "rdma_token_reply.h"

#include <string.h>

#include "auth_errors.h"
#include "error_mapping.h"
#include "s3/request/ops/common.h"

enum {
	NOT_IMPLEMENTED = 501
};

static bool is_probe(const struct s3_call *call)
{
	return call->req->route == STORE_ROUTE_PROBE;
}

static enum s3_token_outcome moved(struct s3_call *call, enum s3_token_state state)
{
	call->attempt.token = state;
	return S3_TOKEN_OK;
}

/*
 * Record that the token has failed. The caller has set the reply's message. @refused means that the
 * server itself said no, as opposed to a fault on the way.
 */
static enum s3_token_outcome fail(struct s3_call *call, int result, bool refused)
{
	call->req->reply.result = result;
	call->req->reply.exposed = true;
	if (is_probe(call) || call->http.reply.error == -ECANCELED)
		return S3_TOKEN_FAILED;
	call->s3->stats.token_failures++;
	if (!call->req->data.block->program_controls_access)
		s3_tokens_fail(&call->attempt.server->tokens, call->req, refused);
	return S3_TOKEN_FAILED;
}

static void describe(struct s3_call *call, const char *verb)
{
	err_format(&call->req->reply.err, "the server %s the token", verb);
}

static void disable_tokens(struct s3_call *call)
{
	if (!is_probe(call))
		s3_tokens_disable(&call->attempt.server->tokens, call->req->reply.err.msg);
}

/*
 * The server reported success but did not use the token properly. For an upload, it may have stored
 * the wrong data although it had passed the probes, so it gets no more tokens.
 */
static enum s3_token_outcome mishandled(struct s3_call *call, const char *verb)
{
	describe(call, verb);
	if (s3_sends_data(call->req))
		disable_tokens(call);
	return fail(call, -EPROTO, false);
}

/*
 * The server did not use the token. A GET still succeeds if its data came in the HTTP body instead.
 */
static enum s3_token_outcome not_used(struct s3_call *call, bool declined, bool came_in_body)
{
	bool exposed = call->req->reply.exposed ||
		       !fields_get(&call->http.reply.headers, WINDOW_RELEASED_HEADER);

	describe(call, declined ? "declined" : "ignored");
	fail(call, declined ? -EOPNOTSUPP : -EPROTO, true);
	call->req->reply.exposed = exposed;
	return came_in_body && !is_probe(call) ? S3_TOKEN_OK : S3_TOKEN_FAILED;
}

static bool is_success(unsigned status)
{
	return status == 200 || status == 204 || status == 206;
}

/*
 * Judge the token after a 2xx reply. The server reports on the RDMA transfer in extra headers, the
 * token reply. @parsed is the result of parsing those into @reply, and is -ENOENT if there were
 * none.
 */
static enum s3_token_outcome read_success(struct s3_call *call, int parsed,
					  const struct token_reply *reply)
{
	const struct store_req *req = call->req;
	bool no_token_reply = parsed == -ENOENT,
	     declined = !parsed && reply->status == NOT_IMPLEMENTED;
	bool came_in_body = call->http.reply.sink_used == req->data.len;

	/*
	 * A reply to an upload that has no ETag is an <Error> document or a proxy's page. Such a
	 * reply does not claim that anything was stored, so it is no evidence that the server
	 * mishandles tokens.
	 */
	if (no_token_reply && s3_sends_data(req) &&
	    !fields_get(&call->http.reply.headers, "etag")) {
		describe(call, "did not answer");
		return fail(call, -EIO, false);
	}
	if (declined || (no_token_reply && came_in_body))
		return not_used(call, declined, came_in_body);
	if (reply->bytes != req->data.len || call->http.reply.sink_used)
		return mishandled(call, "botched");
	if (!parsed && is_success(reply->status))
		return moved(call, reply->status == 206 ? S3_TOKEN_USED_FOR_RANGE : S3_TOKEN_USED);
	/* A server with a custom token header may not report on the transfer at all. */
	if (no_token_reply && call->s3->dialect.custom_header && req->op != STORE_UPLOAD_PART)
		return req->op == STORE_GET ? moved(call, S3_TOKEN_USED) : S3_TOKEN_UNCONFIRMED;
	return mishandled(call, no_token_reply ? "ignored" : "botched");
}

/*
 * Whether the status is about the object, and so would have been the same without a token. Reading
 * an earlier version takes a permission of its own, which keys often lack.
 */
static bool is_about_object(const struct store_req *req, long status)
{
	return status == 404 || status == 409 || status == 412 || status == 416 ||
	       (status == 403 && req->version);
}

/*
 * Judge the token after an error status or an incomplete reply. S3_TOKEN_OK here means that the
 * token is not to blame, so the failure is handled like any other.
 */
static enum s3_token_outcome read_failure(struct s3_call *call, bool declined)
{
	const struct http_reply *http = &call->http.reply;
	bool by_server = !http->error && http->status != 502 && http->status != 504;

	if (!declined && !http_may_blame_token(&call->http))
		return S3_TOKEN_OK;
	call->req->reply.exposed |= http->sent;
	if (!http->sent || s3_keys_are_invalid(call) ||
	    (!http->error && !declined && is_about_object(call->req, http->status)))
		return S3_TOKEN_OK;
	return fail(call, s3_read_error(call) == S3_RETRY ? -EIO : -EOPNOTSUPP, by_server);
}

enum s3_token_outcome s3_read_token_reply(struct s3_call *call)
{
	struct token_reply reply = { .bytes = call->req->data.len };
	int ret = call->s3->dialect.fabric->ops->reply(&call->http.reply.headers, &reply);

	if (http_succeeded(&call->http.reply))
		return read_success(call, ret, &reply);
	return read_failure(call, !ret && reply.status == NOT_IMPLEMENTED);
}

enum s3_token_outcome s3_read_token_confirmation(struct s3_call *call,
						 const struct store_reply *head)
{
	const char *header = fields_get(&call->http.reply.headers, "etag");
	char etag[STORE_ETAG_SIZE];

	if (head->result || !header || s3_copy_etag(header, etag) ||
	    strcmp(etag, head->object.etag) != 0) {
		describe(call, "did not confirm");
		return fail(call, -EIO, false);
	}
	return head->object.size == call->req->data.len ? moved(call, S3_TOKEN_USED)
							: mishandled(call, "ignored");
}

/*
 * If a whole object that came by RDMA fails its checksum, the server gets no more tokens. Ranged
 * GETs have no checksum, so the same corruption would go unnoticed in them.
 */
enum s3_token_outcome s3_conclude_token(struct s3_call *call, enum s3_verdict verdict)
{
	if (verdict == S3_RETRY) {
		err_prefix(&call->req->reply.err, "by token");
		if (call->attempt.faults & S3_FAULT_CHECKSUM)
			disable_tokens(call);
		return fail(call, -EPROTO, false);
	}
	if (!call->req->reply.result && !is_probe(call))
		s3_tokens_succeed(&call->attempt.server->tokens, call->req);
	return S3_TOKEN_OK;
}
