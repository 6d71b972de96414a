#include "pool.h"

#include <stdlib.h>
#include <string.h>

#include "addressing.h"
#include "base/hash.h"
#include "base/thread.h"
#include "refresh.h"

#define CONNECT_TIMEOUT (5 * SEC) /* used only if the pool has several servers */

/*
 * An IP address needs no DNS lookup. Nor do "localhost" and names under it, which libcurl resolves
 * to loopback by itself.
 */
static bool needs_lookup(const char *host)
{
	const char *dot = strrchr(host, '.');
	union net_addr addr;

	return net_addr_parse(host, 0, &addr) && strcasecmp(dot ? dot + 1 : host, "localhost") != 0;
}

static int add_endpoint(struct s3_endpoint *endpoint, const struct s3_config *config,
			const char *text, struct err *err)
{
	int ret = http_url_parse(text, &endpoint->url);
	struct s3_server *server;

	ASSUME_LOCKED(&endpoint->pool->lock); /* no other thread knows the pool yet */
	if (ret == -ENOMEM)
		return err_nomem(err);
	if (ret || strcmp(endpoint->url.target, "/") != 0)
		return err_set(err, -EINVAL,
			       "the endpoint must be http://HOST[:PORT] or https://HOST[:PORT], or "
			       "several with " S3_ENDPOINT_SEPARATOR " between; check %s",
			       s3_endpoint_setting(config));
	endpoint->virtual_host = s3_is_virtual(config->addressing, &endpoint->url, config->bucket);
	endpoint->next_lookup = needs_lookup(endpoint->url.host) ? 0 : FOREVER;
	server = s3_server_add_locked(endpoint, NULL);
	if (!server)
		return err_nomem(err);
	server->up = true;
	server->next_check = FOREVER;
	return 0;
}

static int add_endpoints(struct s3_endpoint_pool *pool, const struct s3_config *config, char *list,
			 struct err *err)
{
	unsigned count = 1;
	int ret = 0;

	for (const char *p = list; *p; p++)
		count += *p == *S3_ENDPOINT_SEPARATOR;
	if (count > S3_SERVERS_MAX)
		return err_set(err, -E2BIG, "there may be up to %d endpoints; check %s",
			       S3_SERVERS_MAX, s3_endpoint_setting(config));
	pool->endpoints = calloc(count, sizeof(*pool->endpoints));
	if (!pool->endpoints)
		return err_nomem(err);
	pool->endpoint_count = count;
	for (struct s3_endpoint *each = pool->endpoints; list && !ret; each++) {
		each->pool = pool;
		ret = add_endpoint(each, config, strsep(&list, S3_ENDPOINT_SEPARATOR), err);
	}
	return ret;
}

int s3_pool_init(struct s3_endpoint_pool *pool, const struct s3_config *config,
		 const struct s3_rdma_dialect *dialect, struct err *err)
{
	char *list = strdup(config->endpoint);
	int ret;

	*pool = (struct s3_endpoint_pool){ .dialect = dialect, .bucket = config->bucket };
	nosleep_mutex_init(&pool->lock.mutex);
	pthread_cond_init(&pool->task_ended, NULL);
	ret = list ? add_endpoints(pool, config, list, err) : err_nomem(err);
	free(list);
	return ret;
}

void s3_pool_fini(struct s3_endpoint_pool *pool)
{
	struct s3_server *server, *following;

	s3_refresh_stop(pool, 0);
	/* No task can start any more, and destroying the queue waits for those already started. */
	ASSUME_LOCKED(&pool->lock);
	if (pool->queue)
		workq_destroy(pool->queue);
	DL_FOREACH_SAFE(pool->servers, server, following)
		s3_server_remove_locked(server);
	for (unsigned i = 0; i < pool->endpoint_count; i++)
		http_url_free(&pool->endpoints[i].url);
	free(pool->endpoints);
	pthread_cond_destroy(&pool->task_ended);
	pthread_mutex_destroy(&pool->lock.mutex);
}

/* Rank a server for an attempt. Each criterion outweighs all those after it. */
static unsigned score_locked(struct s3_server *server, const struct s3_server_choice *choice)
	REQUIRES(s3_pool_lock)
{
	const struct store_req *req = choice->token;

	return (server->endpoint->accepted && !server->retired) << 3 | server->up << 2 |
	       (server != choice->avoid) << 1 |
	       (req && s3_tokens_limit(&server->tokens, req->op) >= req->data.len);
}

/*
 * Among the servers with the highest score, take the least busy, which is the one with the fewest
 * references. It is then moved to the end of the list, so that servers that tie take turns.
 */
static struct s3_server *choose_locked(struct s3_endpoint_pool *pool,
				       const struct s3_server_choice *choice) REQUIRES(s3_pool_lock)
{
	struct s3_server *best = pool->servers;
	unsigned best_score;

	if (!best->next)
		return best;
	best_score = score_locked(best, choice);
	for (struct s3_server *each = best->next; each; each = each->next) {
		unsigned score = score_locked(each, choice);

		if (score > best_score || (score == best_score && each->refs < best->refs)) {
			best = each;
			best_score = score;
		}
	}
	if (best->next) {
		DL_DELETE(pool->servers, best);
		DL_APPEND(pool->servers, best);
	}
	return best;
}

struct s3_server *s3_pool_pick(struct s3_endpoint_pool *pool, const struct s3_server_choice *choice)
{
	LOCK_GUARD(&pool->lock);
	struct s3_server *server = choice->server ?: choose_locked(pool, choice);

	server->refs++;
	server->attempts++;
	s3_refresh_due_locked(pool);
	return server;
}

struct s3_server *s3_endpoint_get_server(struct s3_endpoint *endpoint)
{
	LOCK_GUARD(&endpoint->pool->lock);
	struct s3_server *server;

	DL_SEARCH_SCALAR(endpoint->pool->servers, server, endpoint, endpoint);
	if (!server || *server->why_down.msg)
		return NULL;
	server->refs++;
	return server;
}

void s3_server_route(struct s3_server *server, struct http_call *call)
{
	struct s3_endpoint_pool *pool = server->endpoint->pool;
	LOCK_GUARD(&pool->lock);
	const struct s3_server *each;

	call->server = call->servers = 0;
	DL_FOREACH(pool->servers, each) {
		call->server += each->up && (uintptr_t)each < (uintptr_t)server;
		call->servers += each->up;
	}
	call->address = server->address;
	call->connect_timeout = pool->count > 1 ? CONNECT_TIMEOUT : 0;
}

size_t s3_pool_token_limit(struct s3_endpoint_pool *pool, enum store_op op)
{
	LOCK_GUARD(&pool->lock);
	struct s3_server *server;
	size_t limit = 0;

	DL_FOREACH(pool->servers, server)
		if (server->up && limit < STORE_TOKEN_MAX)
			limit = MAX(limit, s3_tokens_limit(&server->tokens, op));
	return limit;
}

static size_t total_limit(const struct s3_token_status *status)
{
	size_t sum = 0;

	for (const enum store_op *op = s3_token_ops; *op != STORE_OPS; op++)
		sum += status->limits[*op] / KIB;
	return sum;
}

void s3_pool_token_status(struct s3_endpoint_pool *pool, struct s3_token_status *out)
{
	LOCK_GUARD(&pool->lock);
	struct s3_server *server;
	bool found = false;

	*out = (struct s3_token_status){ .transport = fabric_http()->ops->name,
					 .reason = { "every server has failed" } };
	DL_FOREACH(pool->servers, server) {
		struct s3_token_status own;

		if (!server->up)
			continue;
		s3_tokens_status(&server->tokens, &own);
		if (!found || total_limit(&own) > total_limit(out))
			*out = own;
		found = true;
	}
	s3_refresh_due_locked(pool);
}

static int by_name(const void *a, const void *b)
{
	return strverscmp(((const struct s3_server_status *)a)->name,
			  ((const struct s3_server_status *)b)->name);
}

size_t s3_pool_list(struct s3_endpoint_pool *pool, struct s3_server_status out[S3_SERVERS_MAX])
{
	LOCK_GUARD(&pool->lock);
	struct s3_server *server;
	size_t count = 0;

	DL_FOREACH(pool->servers, server) {
		struct s3_server_status *status = &out[count];

		if (server->retired || count == S3_SERVERS_MAX)
			continue;
		*status =
			(struct s3_server_status){ .up = server->up, .attempts = server->attempts };
		stpcpy(status->name, server->name);
		s3_tokens_status(&server->tokens, &status->tokens);
		if (!server->up)
			err_format(&status->tokens.reason, "%s",
				   *server->why_down.msg ? server->why_down.msg : "not tried yet");
		count++;
	}
	qsort(out, count, sizeof(*out), by_name);
	return count;
}
