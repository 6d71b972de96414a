#include "connection_cache.h"

#include <stdlib.h>

#include "base/hash.h"

enum {
	SPARE_CONNS = 16
};

static struct http_conn *conn_create(void)
{
	struct http_conn *conn = calloc(1, sizeof(*conn));

	if (!conn)
		return NULL;
	conn->multi = curl_multi_init();
	if (!conn->multi) {
		free(conn);
		return NULL;
	}
	curl_multi_setopt(conn->multi, CURLMOPT_MAXCONNECTS, 1L);
	return conn;
}

static void conn_destroy(struct http_conn *conn)
{
	curl_multi_cleanup(conn->multi);
	free(conn);
}

void http_conn_cache_init(struct http_conn_cache *conns)
{
	*conns = (struct http_conn_cache){ 0 };
	pthread_mutex_init(&conns->lock.mutex, NULL);
}

void http_conn_cache_fini(struct http_conn_cache *conns)
{
	struct http_conn *conn, *following;

	ASSUME_LOCKED(&conns->lock); /* no other thread uses the cache any more */

	DL_FOREACH_SAFE(conns->idle, conn, following)
		conn_destroy(conn);
	pthread_mutex_destroy(&conns->lock.mutex);
}

/*
 * Prefer an idle connection to the same server. Take one that leads to another server only if at
 * least SPARE_CONNS are idle. Otherwise a light load that alternates between servers would
 * reconnect for every request.
 */
static struct http_conn *find_conn(struct http_conn_cache *conns, const void *tag)
{
	LOCK_GUARD(&conns->lock);
	struct http_conn *conn;
	unsigned passed = 0;

	DL_FOREACH(conns->idle, conn) {
		if (conn->tag == tag)
			break;
		passed++;
	}
	if (!conn && passed >= SPARE_CONNS)
		conn = conns->idle->prev;
	if (conn)
		DL_DELETE(conns->idle, conn);
	return conn;
}

struct http_conn *http_conn_cache_get(struct http_conn_cache *conns, const void *tag)
{
	return find_conn(conns, tag) ?: conn_create();
}

void http_conn_cache_put(struct http_conn_cache *conns, struct http_conn *conn)
{
	LOCK_GUARD(&conns->lock);

	DL_PREPEND(conns->idle, conn);
}
