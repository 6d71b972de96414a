#include "http/connection_limits.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/thread.h"

#define BODY_STEP (64 * KIB)
#define QUIET_TIME (10 * SEC)

struct client_connection {
	struct connection_table *table;
	union net_addr addr;
	int socket;
	struct client_connection *prev GUARDED_BY(connection_table_lock);
	struct client_connection *next GUARDED_BY(connection_table_lock);

	/* Set by the connection's thread, and read by the thread that enforces the deadlines. */
	_Atomic int64_t deadline;
	const char *_Atomic awaited; /* what must arrive, for the log; NULL while idle */

	/* Used by the connection's thread alone. */
	int64_t time_left; /* the time that remained when the deadline was paused */
	uint64_t step_end; /* the size of the body at which the deadline is next renewed */
};

void connection_table_init(struct connection_table *table, const struct connection_limits *limits)
{
	*table =
		(struct connection_table){ .limits = *limits, .counts.limit = limits->connections };
	pthread_mutex_init(&table->lock.mutex, NULL);
}

void connection_table_fini(struct connection_table *table)
{
	pthread_mutex_destroy(&table->lock.mutex);
}

struct connection_counts connection_table_counts(struct connection_table *table)
{
	LOCK_GUARD(&table->lock);

	return table->counts;
}

bool connection_table_has_room(struct connection_table *table, const struct sockaddr *peer)
{
	unsigned all, own = 0, most = table->limits.connections;
	char host[INET6_ADDRSTRLEN];
	struct client_connection *client;
	union net_addr addr;
	LOCK_GUARD(&table->lock);

	if (!net_addr_from(peer, &addr))
		return false;
	all = table->counts.open;
	DL_FOREACH(table->all, client)
		own += net_addr_same_ip(&client->addr, &addr);
	if (all < most && own < most / 2)
		return true;
	table->counts.refused++;
	if (clock_rate_limit(&table->quiet_until, QUIET_TIME)) {
		net_addr_format(&addr, host);
		log_warn("refusing a connection from %s, which has %u of the %u that are "
			 "open; " CONNECTIONS_FLAG " is %u, and half of that for one address",
			 host, own, all, most);
	}
	return false;
}

struct client_connection *connection_table_add(struct connection_table *table, int socket,
					       const struct sockaddr *peer)
{
	struct client_connection *client = calloc(1, sizeof(*client));
	LOCK_GUARD(&table->lock);

	if (!client)
		return NULL;
	client->table = table;
	client->socket = socket;
	net_addr_from(peer, &client->addr);
	client_await_request(client);
	DL_APPEND(table->all, client);
	table->counts.open++;
	return client;
}

void connection_table_remove(struct client_connection *client)
{
	LOCK_GUARD(&client->table->lock);

	DL_DELETE(client->table->all, client);
	client->table->counts.open--;
	free(client);
}

const union net_addr *client_address(const struct client_connection *client)
{
	return &client->addr;
}

static void cut_off(struct client_connection *client) REQUIRES(connection_table_lock)
{
	const char *awaited = client->awaited;
	char host[INET6_ADDRSTRLEN];

	net_addr_format(&client->addr, host);
	if (awaited) {
		client->table->counts.cut_off++;
		log_warn("cutting off %s, which took over %u s to send %s", host,
			 client->table->limits.request_timeout, awaited);
	}
	shutdown(client->socket, SHUT_RDWR);
}

int64_t connection_table_expire(struct connection_table *table)
{
	int64_t now = clock_now(), next = FOREVER;
	struct client_connection *client;
	LOCK_GUARD(&table->lock);

	DL_FOREACH(table->all, client) {
		int64_t deadline = client->deadline;

		if (deadline > now)
			next = MIN(next, deadline);
		else if (atomic_compare_exchange_strong(&client->deadline, &deadline, FOREVER))
			cut_off(client);
	}
	return next;
}

static void await(struct client_connection *client, const char *awaited, int64_t time)
{
	client->deadline = clock_add(clock_now(), time);
	client->awaited = awaited;
}

void client_await_request(struct client_connection *client)
{
	await(client, NULL, client->table->limits.idle_timeout * SEC);
}

void client_await_headers(struct client_connection *client)
{
	client->step_end = 0;
	await(client, "its headers", client->table->limits.request_timeout * SEC);
}

void client_pause_deadline(struct client_connection *client)
{
	int64_t left = atomic_exchange(&client->deadline, FOREVER) - clock_now();

	client->time_left = MAX(left, 0);
}

void client_await_body(struct client_connection *client, uint64_t accepted)
{
	if (accepted >= client->step_end) {
		client->step_end = accepted + BODY_STEP;
		client->time_left = client->table->limits.request_timeout * SEC;
	}
	await(client, "64 KiB of its body, or the rest of one that was refused", client->time_left);
}
