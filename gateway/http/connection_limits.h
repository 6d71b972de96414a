/*
 * connection_limits.h: the limit on the number of HTTP connections, and the time-outs that close
 * idle and slow ones. Each connection has one deadline, by which its client must send the next
 * piece of a request.
 *
 * Threading: any thread may call the connection_table_ functions. Only a connection's own thread
 *            may call the client_ functions. No other lock is taken under the table's lock.
 */
#pragma once

#include "base/lock.h"
#include "base/net.h"
#include "metrics/connection_counts.h"

struct connection_limits {
	/* The most that may be open at once. A single IP address may have half of them. */
	unsigned connections;

	/* Seconds in which the first line of the next request must arrive. */
	unsigned idle_timeout;

	/* Seconds in which the headers must arrive, and then each 64 KiB of the body. */
	unsigned request_timeout;
};

struct client_connection;

LOCK_CLASS(connection_table_lock);

struct connection_table {
	struct connection_limits limits;

	/* A refused client keeps trying, so no further refusal is logged before this time. */
	_Atomic int64_t quiet_until;

	struct connection_table_lock lock;
	struct client_connection *all GUARDED_BY(connection_table_lock);
	struct connection_counts counts GUARDED_BY(connection_table_lock);
};

void connection_table_init(struct connection_table *table, const struct connection_limits *limits);

/* All connections must have been removed. */
void connection_table_fini(struct connection_table *table);

struct connection_counts connection_table_counts(struct connection_table *table);

/* Whether a new connection from @peer is within the limits. A refusal is counted and logged. */
bool connection_table_has_room(struct connection_table *table, const struct sockaddr *peer);

/*
 * Add a connection, and start its idle time-out. @socket is borrowed until
 * connection_table_remove().
 * Return: NULL if there is no memory.
 */
struct client_connection *connection_table_add(struct connection_table *table, int socket,
					       const struct sockaddr *peer);
void connection_table_remove(struct client_connection *client);

/* Shut down the sockets whose deadlines have passed. Return: the next deadline, or FOREVER. */
int64_t connection_table_expire(struct connection_table *table);

const union net_addr *client_address(const struct client_connection *client);

/* Set the deadline for the first line of the next request, or for the rest of its headers. */
void client_await_request(struct client_connection *client);
void client_await_headers(struct client_connection *client);

/*
 * Suspend the deadline while the gateway works, so that the client does not time out because the
 * gateway is slow.
 */
void client_pause_deadline(struct client_connection *client);

/*
 * Resume the deadline after a pause, and renew it if another 64 KiB of the body have arrived.
 * @accepted is the size of the body so far, without framing or bytes that came after an error.
 */
void client_await_body(struct client_connection *client, uint64_t accepted);
