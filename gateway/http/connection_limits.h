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

struct client_limits {
	unsigned connections; /* of which one address may have half */
	unsigned idle;	      /* seconds to the end of the next request line */
	unsigned patience;    /* seconds for the headers, and for each 64 KiB of the body */
};

struct client_counts {
	uint64_t open;
	uint64_t refused, cut_off; /* so far; one that was merely idle is not cut off */
};

struct client;

struct clients {
	struct client_limits limits;
	pthread_mutex_t lock;
	struct client *all;
	struct client_counts counts;
	_Atomic int64_t quiet_until; /* a client that is refused once will be again */
};

void clients_init(struct clients *clients, const struct client_limits *limits);
void clients_fini(struct clients *clients); /* all must have been removed */

struct client_counts clients_count(struct clients *clients);
bool clients_have_room(struct clients *clients, const struct sockaddr *peer);

/* It awaits a request. @socket is borrowed until the removal. Return: NULL without memory. */
struct client *clients_add(struct clients *clients, int socket, const struct sockaddr *peer);
void clients_remove(struct client *client);

/* Shut down the sockets of those that are late. Return: when the next will be, or FOREVER. */
int64_t clients_cut_off_late(struct clients *clients);

const union net_addr *client_address(const struct client *client);

void client_await_request(struct client *client);
void client_await_headers(struct client *client);

/* Stop the clock, since the time that we take is not the client's fault. */
void client_pause(struct client *client);

/* After a pause. @accepted counts the bytes of the body so far, without framing or refused ones. */
void client_await_body(struct client *client, uint64_t accepted);
