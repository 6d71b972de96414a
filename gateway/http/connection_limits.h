/*
 * clients.h: the HTTP connections: how many there may be, and how long each may keep us waiting.
 *
 * Threading: any thread, but each client_ function only on that of its connection. The lock is a
 *            leaf.
 */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "base/net.h"

#define CONNECTIONS_FLAG "--max-connections"

struct connection_limits {
	unsigned connections;	  /* of which one address may have half */
	unsigned idle_timeout;	  /* seconds to the end of the next request line */
	unsigned request_timeout; /* seconds for the headers, and for each 64 KiB of the body */
};

struct connection_counts {
	uint64_t open;
	uint64_t refused, cut_off; /* so far; one that was merely idle is not cut off */
};

struct client_connection;

struct connection_table {
	struct connection_limits limits;
	pthread_mutex_t lock;
	struct client_connection *all;
	struct connection_counts counts;
	_Atomic int64_t quiet_until; /* a client that is refused once will be again */
};

void connection_table_init(struct connection_table *table, const struct connection_limits *limits);
void connection_table_fini(struct connection_table *table); /* all must have been removed */

struct connection_counts connection_table_counts(struct connection_table *table);
bool connection_table_has_room(struct connection_table *table, const struct sockaddr *peer);

/* It awaits a request. @socket is borrowed until the removal. Return: NULL without memory. */
struct client_connection *connection_table_add(struct connection_table *table, int socket,
					       const struct sockaddr *peer);
void connection_table_remove(struct client_connection *client);

/* Shut down the sockets of those that are late. Return: when the next will be, or FOREVER. */
int64_t connection_table_expire(struct connection_table *table);

const union net_addr *client_address(const struct client_connection *client);

void client_await_request(struct client_connection *client);
void client_await_headers(struct client_connection *client);

/* Stop the clock, since the time that we take is not the client's fault. */
void client_pause_deadline(struct client_connection *client);

/* After a pause. @accepted counts the bytes of the body so far, without framing or refused ones. */
void client_await_body(struct client_connection *client, uint64_t accepted);
