/*
 * connection_cache.h: keeps the connections of closed streams open for reuse.
 *
 * It grows to the largest number of streams that have been open at once, plus a few spares.
 *
 * Threading: any thread. No other lock is taken under the cache's lock.
 */
#pragma once

#include <curl/curl.h>

#include "base/lock.h"

/*
 * One reusable connection. libcurl keeps its connections inside a multi handle, so each of ours is
 * a multi handle that holds at most one.
 */
struct http_conn {
	CURLM *multi;
	const void *tag; /* identifies the server that this connection last went to */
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
 * Take an idle connection to the server that @tag identifies. If there is none, create one, or
 * recycle another server's when many are idle. Return: NULL if out of memory.
 */
struct http_conn *http_conn_cache_get(struct http_conn_cache *conns, const void *tag);
void http_conn_cache_put(struct http_conn_cache *conns, struct http_conn *conn);
