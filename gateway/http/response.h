/*
 * response.h: putting a request's reply on a libmicrohttpd connection, with TLS or without.
 *
 * Threading: only the connection's thread, from within its access handler.
 */
#pragma once

#include <microhttpd.h>

#include "s3/request/request.h"

int connection_socket(struct MHD_Connection *conn);

/* @req is borrowed until libmicrohttpd says that it is complete. */
enum MHD_Result response_queue(struct MHD_Connection *conn, struct client_request *req);

/*
 * libmicrohttpd cannot reply in mid-body, and before the body it resets the connection, which may
 * destroy the reply. This writes an error by hand, without waiting, and ends our side alone.
 */
void response_send_early_error(struct MHD_Connection *conn, const struct client_reply *reply);
