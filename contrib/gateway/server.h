/*
 * server.h: the HTTP server. Each connection has a thread, on which its requests may sleep.
 *
 * The caller must ignore SIGPIPE.
 */
#pragma once

#include "base/net.h"
#include "clients.h"
#include "s3/request.h"

struct server;

/* @service is borrowed until server_stop() returns. A port of 0 in @addr becomes the real one. */
int server_start(union net_addr *addr, const struct service *service,
		 const struct client_limits *limits, struct server **out, struct err *err);

/* Refuse new work, give the requests under way half a minute to end, and free the server. */
void server_stop(struct server *server);
