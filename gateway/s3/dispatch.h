/*
 * dispatch.h: taking one S3 request from its headers to its reply: checking its signature, choosing
 * its handler, and passing its body on. This knows nothing of the HTTP server.
 *
 * After request_init() and request_add_header(), the server calls request_begin(), request_feed()
 * for each piece of the body, and request_finish(). A step that fails sets @req->error. Later steps
 * then do nothing, except that request_finish() turns the error into the reply.
 *
 * Threading: one thread at a time for each request.
 * Blocking:  the steps wait for the back end and for RDMA transfers.
 */
#pragma once

#include "s3/request/request.h"

/* @method and the client's @socket are borrowed until request_fini(). */
void request_begin(struct client_request *req, const char *method, int socket);
void request_feed(struct client_request *req, const void *data, size_t len);
void request_finish(struct client_request *req);
