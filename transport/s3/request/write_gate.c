#include "write_gate.h"

#include "s3/client.h"
#include "transport/hidden_keys.h"

static int ask_gate(struct http_call *http)
{
	struct store_gate *gate = container_of(http, struct s3_call, http)->s3->write_gate;
	int ret = gate->check(gate, &http->reply.err);

	http->reply.error = ret ? -EIO : 0;
	http->reply.permanent = ret == -EIO;
	return http->reply.error;
}

/* The parts of an upload change nothing until it is completed. */
static bool changes_object(enum store_op op)
{
	return op == STORE_PUT || op == STORE_COPY || op == STORE_UPLOAD_FINISH ||
	       op == STORE_RENAME || op == STORE_DELETE || op == STORE_DELETE_MANY;
}

void s3_guard_write(struct s3_call *call)
{
	if (changes_object(call->req->op) && !key_is_hidden(call->req->key) && call->s3->write_gate)
		call->http.veto = ask_gate;
}
