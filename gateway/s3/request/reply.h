/*
 * reply.h: building the reply to a request. None of these can fail: running out of memory marks
 * the reply's buffers, and request_finish() checks for that once.
 */
#pragma once

#include "s3/request/request.h"

/* Drop the reply's headers and body. */
void reply_clear(struct client_request *req);

/* Replace the reply by one for @req->error. An error reply from the upstream store is kept. */
void reply_error(struct client_request *req);

void reply_etag(struct client_request *req, const char *etag);

/* Add the x-amz-checksum-* headers, unless there is no checksum. */
void reply_checksum(struct client_request *req, const struct checksum_value *checksum);

/* Add the header that confirms an RDMA transfer of @bytes. Set the reply's status first. */
void reply_transferred(struct client_request *req, const struct remote_window *window,
		       uint64_t bytes);

/* Start an XML body by opening its @root element. Return: the buffer to append the rest to. */
struct strbuf *reply_document(struct client_request *req, const char *root);
