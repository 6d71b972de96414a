/*
 * response.h: sending a request's reply on a libmicrohttpd connection, with or without TLS.
 *
 * Threading: only the connection's thread, from within its access handler.
 */
#pragma once

#include <microhttpd.h>

#include "s3/request/request.h"

int connection_socket(struct MHD_Connection *conn);

/* Queue @req->reply. @req is borrowed until libmicrohttpd reports the request as completed. */
enum MHD_Result response_queue(struct MHD_Connection *conn, struct client_request *req);

/*
 * Send an error reply while the request's body is still arriving. libmicrohttpd cannot do that: it
 * never replies in the middle of a body. If it replies before reading the body, it resets the
 * connection, and the client may lose the reply. So this function writes to the socket directly,
 * without blocking, and then shuts down only the sending direction.
 */
void response_send_early_error(struct MHD_Connection *conn, const struct client_reply *reply);
