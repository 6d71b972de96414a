/*
 * pool.h: the endpoint pool, which balances attempts over the servers of one store.
 *
 * server_list.h has the pool's data structures, and failure_detection.h takes failing servers out
 * of use. refresh.h brings them back, and tracks changes in the DNS.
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
	const struct store_req *token; /* prefer a server that would do this request by RDMA */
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

/* The size of the largest @op that some working server would do by RDMA just now, or 0. */
size_t s3_pool_token_limit(struct s3_endpoint_pool *pool, enum store_op op);

/*
 * Report the RDMA status of the server with the highest RDMA size limits, since transfers are sent
 * to that server by preference.
 */
void s3_pool_token_status(struct s3_endpoint_pool *pool, struct s3_token_status *out);

/* Report on every server, sorted by name. Return: how many there are. */
size_t s3_pool_list(struct s3_endpoint_pool *pool, struct s3_server_status out[S3_SERVERS_MAX]);
