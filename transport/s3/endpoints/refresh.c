#include "refresh.h"

#include <netdb.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/thread.h"

#define LOOKUP_PAUSE (60 * SEC)
#define RECHECK_PAUSE_MAX (128 * SEC)

enum {
	THREADS = 8,
	ADDRESSES_MAX = 256,
};

struct addresses {
	union net_addr items[ADDRESSES_MAX];
	size_t count;
};

static bool has_address(const struct s3_server *server)
{
	return server->address.sa.sa_family;
}

static void end_task_locked(struct s3_endpoint_pool *pool) REQUIRES(s3_pool_lock)
{
	s3_refresh_due_locked(pool);
	pool->tasks--;
	pthread_cond_broadcast(&pool->task_ended);
}

/*
 * Retire the servers whose addresses have left the DNS, provided that the endpoint has another
 * server to replace them. A server that is up is retired only once a replacement is up too.
 */
static void retire_leaving_locked(struct s3_endpoint *endpoint) REQUIRES(s3_pool_lock)
{
	struct s3_server *server, *following;
	bool has_replacement = false, is_up = false;

	DL_FOREACH(endpoint->pool->servers, server) {
		if (server->endpoint == endpoint && !server->retired && !server->leaving) {
			has_replacement = true;
			is_up |= server->up;
		}
	}
	DL_FOREACH_SAFE(endpoint->pool->servers, server, following)
		if (server->endpoint == endpoint && !server->retired && server->leaving &&
		    has_replacement && (is_up || !server->up))
			s3_server_retire_locked(server);
}

/*
 * Mark @server up after it has passed a health check. With @recheck it is checked again, at growing
 * intervals.
 */
static void admit_locked(struct s3_server *server, bool recheck) REQUIRES(s3_pool_lock)
{
	int64_t now = clock_now();

	if (!server->up) {
		if (*server->why_down.msg)
			log_info("%s is back", server->name);
		*server->why_down.msg = '\0';
		server->endpoint->accepted = true;
		server->up = true;
		server->up_since = now;
	}
	server->next_check = FOREVER;
	if (recheck)
		server->next_check =
			now + MIN(MAX(now - server->up_since, S3_CHECK_PAUSE), RECHECK_PAUSE_MAX);
	retire_leaving_locked(server->endpoint);
}

/* @result is that of the health check. */
static void apply_result_locked(struct s3_server *server, int result, const struct err *err)
	REQUIRES(s3_pool_lock)
{
	if (result >= 0) {
		admit_locked(server, result);
	} else if (server->up) {
		/* It is in use, so leave it to ordinary requests to show whether it is down. */
		server->next_check = clock_now() + S3_CHECK_PAUSE_MAX;
	} else {
		s3_server_mark_down_locked(server, err->msg);
		if (result == -EXDEV)
			server->next_check = clock_now() + S3_CHECK_PAUSE_MAX;
	}
}

static void run_health_check(struct work *work)
{
	struct s3_server *server = container_of(work, struct s3_server, health_check);
	struct s3_endpoint_pool *pool = server->endpoint->pool;
	struct err err;
	struct s3_health_checker checker;
	uint64_t drops;
	int ret;

	LOCK(&pool->lock);
	checker = pool->checker;
	drops = server->drops;
	UNLOCK(&pool->lock);
	ret = checker.check ? checker.check(checker.context, server, &err) : -ECANCELED;

	DEFER_LOGS();
	LOCK(&pool->lock);
	if (server->drops != drops)
		/*
		 * It was marked down during the check, so the check's RDMA probe results may be out
		 * of date.
		 */
		s3_tokens_reset(&server->tokens, NULL);
	else if (pool->checker.check && !server->retired)
		apply_result_locked(server, ret, &err);
	server->checking = false;
	s3_server_put_locked(server);
	end_task_locked(pool);
	UNLOCK(&pool->lock);
}

static bool is_among(const union net_addr *addr, const struct addresses *set)
{
	for (size_t i = 0; i < set->count; i++)
		if (net_addr_same_ip(addr, &set->items[i]))
			return true;
	return false;
}

/*
 * Resolve the endpoint's host name. Take only addresses of @family, which is known to work;
 * otherwise a host with both IPv4 and IPv6 would count as two servers.
 */
static void look_up(const struct s3_endpoint *endpoint, int family, struct addresses *out)
{
	struct addrinfo hints = { .ai_family = family, .ai_socktype = SOCK_STREAM }, *found;
	const char *bucket = endpoint->virtual_host ? endpoint->pool->bucket : "";
	char name[NI_MAXHOST];
	union net_addr addr;

	out->count = 0;
	snprintf(name, sizeof(name), "%s%s%s", bucket, *bucket ? "." : "", endpoint->url.host);
	if (getaddrinfo(name, NULL, &hints, &found))
		return;
	for (struct addrinfo *each = found; each && out->count < ADDRESSES_MAX;
	     each = each->ai_next)
		if (net_addr_from(each->ai_addr, &addr) && !net_addr_is_link_local(&addr) &&
		    !is_among(&addr, out))
			out->items[out->count++] = addr;
	freeaddrinfo(found);
}

static void list_known_locked(const struct s3_endpoint *endpoint, struct addresses *out)
	REQUIRES(s3_pool_lock)
{
	const struct s3_server *server;

	out->count = 0;
	DL_FOREACH(endpoint->pool->servers, server)
		if (server->endpoint == endpoint && !server->retired && has_address(server))
			out->items[out->count++] = server->address;
}

/*
 * Add a server for each new address in @found. Mark the endpoint's servers that are not in @found
 * as leaving, including the original one that has no address and stood for the whole endpoint. If
 * the pool has no room for all the addresses, start at a random one, so that different clients use
 * different servers.
 */
static void update_servers_locked(struct s3_endpoint *endpoint, const struct addresses *known,
				  const struct addresses *found) REQUIRES(s3_pool_lock)
{
	struct s3_server *server;
	unsigned staying = 0, start;

	DL_FOREACH(endpoint->pool->servers, server) {
		if (server->endpoint == endpoint)
			server->leaving =
				!has_address(server) || !is_among(&server->address, found);
		staying += !server->retired && !server->leaving;
	}
	random_bytes(&start, sizeof(start));
	for (size_t i = 0; i < found->count && staying < S3_SERVERS_MAX; i++) {
		const union net_addr *addr = &found->items[(start + i) % found->count];

		staying += !is_among(addr, known) && s3_server_add_locked(endpoint, addr);
	}
	retire_leaving_locked(endpoint);
}

/*
 * Look up an endpoint's addresses. The endpoint is split into one server per address only if it has
 * several addresses, and its replies have come from one of them. Replies from any other address
 * mean that a proxy is in between, and the choice of address must then be left to the proxy.
 */
static void run_lookup(struct work *work)
{
	struct s3_endpoint *endpoint = container_of(work, struct s3_endpoint, lookup);
	struct s3_endpoint_pool *pool = endpoint->pool;
	struct addresses found = { .count = 0 }, known;
	union net_addr peer;

	LOCK(&pool->lock);
	peer = endpoint->peer;
	UNLOCK(&pool->lock);
	if (net_addr_port(&peer) == endpoint->url.port)
		look_up(endpoint, peer.sa.sa_family, &found);

	LOCK(&pool->lock);
	list_known_locked(endpoint, &known);
	if (known.count ? found.count > 0 : found.count > 1 && is_among(&peer, &found))
		update_servers_locked(endpoint, &known, &found);
	endpoint->next_lookup = clock_now() + LOOKUP_PAUSE;
	end_task_locked(pool);
	UNLOCK(&pool->lock);
}

/*
 * The work queue is created on first use, as most clients never need it. Return: whether @work was
 * queued.
 */
static bool add_task_locked(struct s3_endpoint_pool *pool, struct work *work,
			    void (*run)(struct work *work)) REQUIRES(s3_pool_lock)
{
	if (!pool->queue && workq_create("roster", THREADS, &pool->queue))
		return false;
	pool->tasks++;
	work->run = run;
	workq_add(pool->queue, work);
	return true;
}

void s3_refresh_due_locked(struct s3_endpoint_pool *pool)
{
	int64_t now = clock_now();
	struct s3_server *server;

	if (!pool->checker.check)
		return;
	for (struct s3_endpoint *each = pool->endpoints;
	     each < pool->endpoints + pool->endpoint_count; each++)
		if (each->next_lookup <= now && each->peer.sa.sa_family &&
		    add_task_locked(pool, &each->lookup, run_lookup))
			each->next_lookup = FOREVER;
	DL_FOREACH(pool->servers, server) {
		if (server->retired || server->checking || server->next_check > now)
			continue;
		server->checking = add_task_locked(pool, &server->health_check, run_health_check);
		server->refs += server->checking;
	}
}

void s3_refresh_recheck(struct s3_server *server)
{
	LOCK_GUARD(&server->endpoint->pool->lock);

	server->next_check = 0;
	server->up_since = clock_now();
}

void s3_refresh_start(struct s3_endpoint_pool *pool, struct s3_health_checker checker,
		      int64_t deadline)
{
	LOCK_GUARD(&pool->lock);

	pool->checker = checker;
	s3_refresh_due_locked(pool);
	while (pool->tasks && !cond_wait_until(&pool->task_ended, &pool->lock.mutex, deadline))
		;
}

void s3_refresh_stop(struct s3_endpoint_pool *pool, int64_t deadline)
{
	s3_refresh_start(pool, (struct s3_health_checker){ 0 }, deadline);
}
