#include "http/connection_limits.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/thread.h"

#define BODY_STEP (64 * KIB)
#define QUIET_TIME (10 * SEC)

struct client {
	struct clients *clients;
	struct client *prev, *next;
	union net_addr addr;
	int socket;

	_Atomic int64_t deadline;
	const char *_Atomic awaited; /* for the log; NULL between requests */

	int64_t time_left; /* during a pause */
	uint64_t step_end; /* how much of the body renews the deadline */
};

void clients_init(struct clients *clients, const struct client_limits *limits)
{
	*clients = (struct clients){ .limits = *limits };
	pthread_mutex_init(&clients->lock, NULL);
}

void clients_fini(struct clients *clients)
{
	pthread_mutex_destroy(&clients->lock);
}

struct client_counts clients_count(struct clients *clients)
{
	LOCK_GUARD(&clients->lock);

	return clients->counts;
}

bool clients_have_room(struct clients *clients, const struct sockaddr *peer)
{
	unsigned all, own = 0, most = clients->limits.connections;
	char host[INET6_ADDRSTRLEN];
	struct client *client;
	union net_addr addr;
	LOCK_GUARD(&clients->lock);

	if (!net_addr_from(peer, &addr))
		return false;
	all = clients->counts.open;
	DL_FOREACH(clients->all, client)
		own += net_addr_same_ip(&client->addr, &addr);
	if (all < most && own < most / 2)
		return true;
	clients->counts.refused++;
	if (clock_claim_turn(&clients->quiet_until, QUIET_TIME)) {
		net_addr_format(&addr, host);
		log_warn("refusing a connection from %s, which has %u of the %u that are "
			 "open; " CONNECTIONS_FLAG " is %u, and half of that for one address",
			 host, own, all, most);
	}
	return false;
}

struct client *clients_add(struct clients *clients, int socket, const struct sockaddr *peer)
{
	struct client *client = calloc(1, sizeof(*client));
	LOCK_GUARD(&clients->lock);

	if (!client)
		return NULL;
	client->clients = clients;
	client->socket = socket;
	net_addr_from(peer, &client->addr);
	client_await_request(client);
	DL_APPEND(clients->all, client);
	clients->counts.open++;
	return client;
}

void clients_remove(struct client *client)
{
	LOCK_GUARD(&client->clients->lock);

	DL_DELETE(client->clients->all, client);
	client->clients->counts.open--;
	free(client);
}

const union net_addr *client_address(const struct client *client)
{
	return &client->addr;
}

static void cut_off(struct client *client)
{
	const char *awaited = client->awaited;
	char host[INET6_ADDRSTRLEN];

	net_addr_format(&client->addr, host);
	if (awaited) {
		client->clients->counts.cut_off++;
		log_warn("cutting off %s, which took over %u s to send %s", host,
			 client->clients->limits.patience, awaited);
	}
	shutdown(client->socket, SHUT_RDWR);
}

int64_t clients_cut_off_late(struct clients *clients)
{
	int64_t now = clock_now(), next = FOREVER;
	struct client *client;
	LOCK_GUARD(&clients->lock);

	DL_FOREACH(clients->all, client) {
		int64_t deadline = client->deadline;

		if (deadline > now)
			next = MIN(next, deadline);
		else if (atomic_compare_exchange_strong(&client->deadline, &deadline, FOREVER))
			cut_off(client);
	}
	return next;
}

static void await(struct client *client, const char *awaited, int64_t time)
{
	client->deadline = clock_add(clock_now(), time);
	client->awaited = awaited;
}

void client_await_request(struct client *client)
{
	await(client, NULL, client->clients->limits.idle * SEC);
}

void client_await_headers(struct client *client)
{
	client->step_end = 0;
	await(client, "its headers", client->clients->limits.patience * SEC);
}

void client_pause(struct client *client)
{
	int64_t left = atomic_exchange(&client->deadline, FOREVER) - clock_now();

	client->time_left = MAX(left, 0);
}

void client_await_body(struct client *client, uint64_t accepted)
{
	if (accepted >= client->step_end) {
		client->step_end = accepted + BODY_STEP;
		client->time_left = client->clients->limits.patience * SEC;
	}
	await(client, "64 KiB of its body, or the rest of one that was refused", client->time_left);
}
