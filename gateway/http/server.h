/*
 * server.h: the HTTP server, built on libmicrohttpd, and its graceful shutdown. Each connection has
 * its own thread, so a request may block.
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

/* Refuse new requests, wait up to 30 seconds for those in progress, and free the server. */
void server_stop(struct http_server *server);
