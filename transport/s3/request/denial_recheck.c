#include "denial_recheck.h"

#include "s3/endpoints/failure_detection.h"

bool s3_ask_another_server(struct s3_call *call)
{
	if (!(call->attempt.faults & S3_FAULT_DENIED) || call->suspect || call->choice.server ||
	    !s3_server_get_if_others_up(call->attempt.server))
		return false;
	call->suspect = call->attempt.server;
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
	if (call->attempt.server && call->attempt.server != call->suspect && http->status &&
	    http->status < 500 && !(call->attempt.faults & S3_FAULT_DENIED))
		s3_server_mark_down(call->suspect, why.msg);
	s3_server_put(call->suspect);
}
