/*
 * server.h: the HTTP server. Each connection has a thread, on which its requests may sleep.
 *
 * The caller must ignore SIGPIPE.
 */
#pragma once

#include "http/connection_limits.h"
#include "http/tls.h"
#include "metrics/access_log.h"
#include "s3/request/request.h"

struct http_server;

struct server_config {
	int listener; /* from listener_bind() */
	struct s3_service service;
	struct connection_limits limits;
	struct tls_identity tls;       /* zeroed for plain HTTP */
	struct access_log *access_log; /* or NULL */
};

/* @config is borrowed until server_stop() returns. */
int server_start(const struct server_config *config, struct http_server **out, struct err *err);

/* Refuse new work, give the requests under way half a minute to end, and free the server. */
void server_stop(struct http_server *server);
