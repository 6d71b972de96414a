/*
 * connection_cache.h: keeps the connections of closed streams open for reuse.
 *
 * It grows to the largest number of streams that have been open at once, plus a few spares.
 *
 * Threading: any thread. The lock is a leaf.
 */
#pragma once

#include <curl/curl.h>

#include "base/lock.h"

/* libcurl keeps connections in a multi handle, so this is a multi handle with at most one. */
struct http_conn {
	CURLM *multi;
	const void *tag; /* stands for the server that it was last used for */
	struct http_conn *prev, *next;
};

LOCK_CLASS(http_conn_cache_lock);

struct http_conn_cache {
	struct http_conn_cache_lock lock;
	struct http_conn *idle GUARDED_BY(http_conn_cache_lock); /* most recently used first */
};

void http_conn_cache_init(struct http_conn_cache *conns);
void http_conn_cache_fini(struct http_conn_cache *conns); /* every stream must be closed */

/*
 * Take an idle connection with this @tag if there is one, or else any. Return: NULL if out of
 * memory.
 */
struct http_conn *http_conn_cache_get(struct http_conn_cache *conns, const void *tag);
void http_conn_cache_put(struct http_conn_cache *conns, struct http_conn *conn);
