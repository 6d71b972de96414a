/*
 * failure_detection.h: decides from the results of ordinary requests when a server is down.
 *
 * If the store has only one server, it is never marked down, as there would be no other to use.
 *
 * Threading: any thread.
 */
#pragma once

#include "server_list.h"

/*
 * Record how @call to @server has ended. @pinned means that the caller insisted on this server, as
 * probes and health checks do. They judge the result themselves, so such a call never counts
 * against the server.
 *
 * Return: true if @server is down and another server is up, so that a retry would go elsewhere.
 */
bool s3_server_report(struct s3_server *server, const struct http_call *call, bool pinned);

/* If some other server is up, take another reference to @server and return true. */
bool s3_server_get_if_others_up(struct s3_server *server);
