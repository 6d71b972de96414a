/*
 * reply.h: building the reply to a request. These functions return no errors. Running out of memory
 * sets the @failed flag of the reply's headers or document, and request_finish() checks those flags
 * at the end.
 */
#pragma once

#include "s3/request/request.h"

/* Drop the reply's headers and body. */
void reply_clear(struct client_request *req);

/*
 * Replace the reply with the error reply for @req->error. If the error came from the upstream
 * store, that store's reply is kept instead.
 */
void reply_error(struct client_request *req);

void reply_etag(struct client_request *req, const char *etag);

/* Add the x-amz-checksum-* headers, unless there is no checksum. */
void reply_checksum(struct client_request *req, const struct checksum_value *checksum);

/*
 * Add the header that confirms an RDMA transfer of @bytes. The caller must have set the reply's
 * status, because the header includes it.
 */
void reply_transferred(struct client_request *req, const struct remote_window *window,
		       uint64_t bytes);

/* Start an XML body by opening its @root element. Return: the buffer to append the rest to. */
struct strbuf *reply_document(struct client_request *req, const char *root);
