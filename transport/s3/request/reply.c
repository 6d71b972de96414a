#include "reply.h"

#include <string.h>

#include "error_mapping.h"
#include "s3/request/ops/checksums.h"
#include "s3/request/ops/common.h"
#include "s3/request/ops/table.h"
#include "transport/xml.h"

/*
 * Set the store reply's result from @ret, the result of reading the HTTP reply. A damaged reply
 * (-EBADMSG) is retried, unless it is XML that is nested too deeply, which would only happen again.
 */
static enum s3_verdict conclude(struct s3_call *call, int ret)
{
	const struct strbuf *body = &call->http.reply.body;

	if (ret == -EBADMSG && body->len && xml_is_too_deep(body->data, body->len))
		ret = err_set(&call->req->reply.err, -EIO,
			      "the store's reply is nested too deeply");
	call->req->reply.result = ret == -EBADMSG ? -EIO : ret;
	return ret == -EBADMSG ? S3_RETRY : S3_FINAL;
}

enum s3_verdict s3_read_reply(struct s3_call *call)
{
	const struct http_reply *http = &call->http.reply;

	/*
	 * A body that is longer than the range is not a network fault. The object may have been
	 * replaced, or the store may have ignored the range. s3_read_get() finds out which. More
	 * than a few retries would not help in either case.
	 */
	if (http->overflowed)
		call->retry_limit = S3_FEW_ATTEMPTS;
	if (http->status == 412 && call->req->compares)
		s3_copy_etag(s3_reply_header(call, SAME_AS_HEADER), call->req->reply.same_as);
	if (!http->overflowed && (!http_succeeded(http) || s3_holds_error(http)))
		return s3_read_error(call);
	return conclude(call, s3_operations[call->req->op].read(call));
}

enum s3_verdict s3_verify_reply(struct s3_call *call)
{
	const struct fabric_window *data = &call->req->data;
	enum checksum_kind kind = s3_reply_checksum(call);
	char actual[CHECKSUM_TEXT_SIZE];

	if (checksum_text(kind, data->addr, data->len, actual) == 0 &&
	    strcmp(actual, s3_reply_header(call, checksum_info(kind)->header)) == 0)
		return conclude(call, 0);
	call->attempt.faults |= S3_FAULT_CHECKSUM;
	return conclude(call, s3_bad_reply(call, "does not match its checksum"));
}
