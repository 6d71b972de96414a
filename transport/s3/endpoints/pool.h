/*
 * pool.h: the endpoint pool, which balances attempts over the servers of one store.
 *
 * server_list.h has its data, failure_detection.h takes servers out of use, and refresh.h brings
 * them back and follows the DNS.
 *
 * Threading: any thread, except for init and fini.
 * Blocking:  only fini sleeps.
 */
#pragma once

#include "server_list.h"

/* What an attempt asks of its server. Each field may be NULL. */
struct s3_server_choice {
	struct s3_server *server;      /* use this one, even if down; the caller has a reference */
	const struct s3_server *avoid; /* prefer any other; only compared, so needs no reference */
	const struct store_req *token; /* prefer one that would take a token for this request */
};

/* Each endpoint starts as one server, which is up. Call s3_pool_fini() even if this fails. */
int s3_pool_init(struct s3_endpoint_pool *pool, const struct s3_config *config,
		 const struct s3_rdma_dialect *dialect, struct err *err);

/* This waits for health checks that are running, so cancel their requests first. */
void s3_pool_fini(struct s3_endpoint_pool *pool);

/*
 * Return a reference to the least busy of the servers that best fit @choice. If every server is
 * down, one of them is returned all the same.
 */
struct s3_server *s3_pool_pick(struct s3_endpoint_pool *pool,
			       const struct s3_server_choice *choice);

/*
 * Return a reference to the server of @endpoint, or NULL if that server has failed. Call it only
 * before s3_refresh_start(), while each endpoint has exactly one server.
 */
struct s3_server *s3_endpoint_get_server(struct s3_endpoint *endpoint);

/* Set the fields of @call that send it to @server, other than the URL. */
void s3_server_route(struct s3_server *server, struct http_call *call);

/* The largest transfer that any server that is up would take by token just now, or 0. */
size_t s3_pool_token_limit(struct s3_endpoint_pool *pool, enum store_op op);

/* Report on the server that takes the most by token, since that is where the bytes go. */
void s3_pool_token_status(struct s3_endpoint_pool *pool, struct s3_token_status *out);

/* Report on every server, sorted by name. Return: how many there are. */
size_t s3_pool_list(struct s3_endpoint_pool *pool, struct s3_server_status out[S3_SERVERS_MAX]);
