#include "metrics/request_summary.h"

#include <string.h>

#include "s3/operations.h"

const char *token_outcome_name(enum token_outcome outcome)
{
	static const char *const names[] = {
		[TOKEN_UNUSED] = "unused",     [TOKEN_MALFORMED] = "malformed",
		[TOKEN_DECLINED] = "declined", [TOKEN_FAILED] = "failed",
		[TOKEN_MOVED] = "moved",
	};

	return names[outcome];
}

static uint64_t body_sent(const struct request_summary *summary, const struct client_request *req)
{
	if (!summary->delivered || req->error.status || strcmp(summary->method, "HEAD") == 0)
		return 0;
	return req->reply.content ? req->reply.content->range.len : req->reply.document.len;
}

static void add_token(struct request_summary *summary, const struct client_request *req)
{
	const struct initiator *fabric = fabrics_find(req->service->fabrics, req->token->name);

	summary->token_fabric = fabric ? fabric->ops->name : FABRIC_UNKNOWN;
	summary->token = req->transfer.outcome;
	if (summary->token == TOKEN_MOVED || summary->token == TOKEN_FAILED) {
		summary->transport = summary->token_fabric;
		summary->sent = req->transfer.written;
	}
}

void request_summary_fill(struct request_summary *summary, const struct client_request *req)
{
	const struct operation *operation = req->operation;

	summary->path = request_logged_path(req);
	summary->operation = operation ? operation->name : summary->route ?: "Unknown";
	summary->status = req->reply.status;
	if (req->error.status >= 400)
		summary->error = req->error.code;
	else
		summary->error = summary->delivered ? "" : "ConnectionClosed";
	summary->received = req->payload.received;
	summary->sent = body_sent(summary, req);
	summary->is_object_data = operation && operation->flags & OP_TAKES_TOKEN;
	summary->transport = TRANSPORT_HTTP;
	if (req->token)
		add_token(summary, req);
}
