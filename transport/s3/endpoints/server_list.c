#include "server_list.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/log.h"

/* If a server fails again this soon after coming back up, it stays down twice as long as before. */
#define PROBATION (60 * SEC)

struct s3_server *s3_server_add_locked(struct s3_endpoint *endpoint, const union net_addr *address)
{
	struct s3_server *server = calloc(1, sizeof(*server));
	struct s3_endpoint_pool *pool = endpoint->pool;
	char ip[INET6_ADDRSTRLEN] = "";

	if (!server)
		return NULL;
	server->endpoint = endpoint;
	if (address) {
		server->address = *address;
		net_addr_format(address, ip);
	}
	snprintf(server->name, sizeof(server->name), "%.200s%s%s", endpoint->url.origin,
		 address ? " at " : "", ip);
	if (address || pool->endpoint_count > 1)
		stpcpy(stpcpy(server->label, server->name), ": ");
	s3_tokens_init(&server->tokens, pool->dialect, server->label);
	DL_APPEND(pool->servers, server);
	pool->count++;
	return server;
}

void s3_server_remove_locked(struct s3_server *server)
{
	DL_DELETE(server->endpoint->pool->servers, server);
	s3_tokens_fini(&server->tokens);
	free(server);
}

void s3_server_retire_locked(struct s3_server *server)
{
	server->up = false;
	server->retired = true;
	server->endpoint->pool->count--;
	if (!server->refs)
		s3_server_remove_locked(server);
}

void s3_server_put_locked(struct s3_server *server)
{
	if (!--server->refs && server->retired)
		s3_server_remove_locked(server);
}

void s3_server_put(struct s3_server *server)
{
	LOCK_GUARD(&server->endpoint->pool->lock);

	s3_server_put_locked(server);
}

/*
 * The server may come back with other software or hardware, so its support for RDMA tokens must be
 * probed again.
 */
void s3_server_mark_down_locked(struct s3_server *server, const char *why)
{
	int64_t now = clock_now();

	if (*why && (server->up || !*server->why_down.msg))
		log_warn("leaving out %s: %s", server->name, why);
	if (server->up && *why && server->pause && now < server->up_since + PROBATION)
		server->pause = MIN(2 * server->pause, S3_CHECK_PAUSE_MAX);
	else if (server->up)
		server->pause = *why ? S3_CHECK_PAUSE : 0;
	server->next_check = now + (server->up ? server->pause : S3_CHECK_PAUSE);
	server->up = false;
	server->drops++;
	err_format(&server->why_down, "%s", why);
	s3_tokens_reset(&server->tokens, NULL);
}

void s3_server_mark_down(struct s3_server *server, const char *why)
{
	DEFER_LOGS();
	LOCK_GUARD(&server->endpoint->pool->lock);

	if (server->up)
		s3_server_mark_down_locked(server, why);
}
