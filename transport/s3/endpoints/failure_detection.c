#include "failure_detection.h"

#include <string.h>

#include "base/hash.h"
#include "base/log.h"

/* A server is marked down if it has been replying 503 for this long. */
#define BUSY_TIMEOUT (5 * SEC)

enum {
	FAILURES_MAX = 3
};

static void reset_failures_locked(struct s3_server *server) REQUIRES(s3_pool_lock)
{
	server->failures = 0;
	server->busy_since = 0;
}

static bool says_slow_down(const struct http_reply *reply)
{
	return strcmp(fields_get(&reply->headers, ERROR_CODE_HEADER) ?: "", "SlowDown") == 0 ||
	       strstr(strbuf_str(&reply->body), "<Code>SlowDown</Code>");
}

/*
 * Record a reply's status, and return whether the server should be marked down. SlowDown shows that
 * the server is working. Any other 503 may be throttling too, so what counts is how long the 503s
 * have gone on, not how many there were.
 */
static bool status_fails_server_locked(struct s3_server *server, const struct http_call *call)
	REQUIRES(s3_pool_lock)
{
	long status = call->reply.status;

	if (status < 500 || status == 501 || status == 507 || says_slow_down(&call->reply)) {
		reset_failures_locked(server);
		return false;
	}
	if (http_may_blame_token(call))
		return false;
	if (status != 503)
		return ++server->failures >= FAILURES_MAX;
	server->busy_since = server->busy_since ?: clock_now();
	return clock_now() - server->busy_since >= BUSY_TIMEOUT;
}

/*
 * Record an attempt that got no complete reply, and return whether the server should be marked
 * down. A single time-out or failure to connect is enough for that.
 */
static bool error_fails_server_locked(struct s3_server *server, const struct http_reply *reply)
	REQUIRES(s3_pool_lock)
{
	if (!reply->began || reply->error == -ECANCELED || reply->error == -ENOMEM ||
	    reply->overflowed)
		return false;
	if (!reply->sent || reply->error == -ETIMEDOUT)
		return true;
	return !reply->permanent && ++server->failures >= FAILURES_MAX;
}

static void count_reply_locked(struct s3_server *server, const struct http_call *call)
	REQUIRES(s3_pool_lock)
{
	const struct http_reply *reply = &call->reply;
	struct err why = reply->err;

	if (!(reply->error ? error_fails_server_locked(server, reply)
			   : status_fails_server_locked(server, call)))
		return;
	if (!reply->error)
		err_format(&why, "it keeps answering HTTP %ld", reply->status);
	reset_failures_locked(server);
	s3_server_mark_down_locked(server, why.msg);
}

static bool has_others_up_locked(const struct s3_server *server) REQUIRES(s3_pool_lock)
{
	const struct s3_server *each;

	DL_FOREACH(server->endpoint->pool->servers, each)
		if (each->up && each != server)
			return true;
	return false;
}

bool s3_server_get_if_others_up(struct s3_server *server)
{
	LOCK_GUARD(&server->endpoint->pool->lock);
	bool found = has_others_up_locked(server);

	server->refs += found;
	return found;
}

bool s3_server_report(struct s3_server *server, const struct http_call *call, bool pinned)
{
	struct s3_endpoint_pool *pool = server->endpoint->pool;
	DEFER_LOGS();
	LOCK_GUARD(&pool->lock);

	if (!call->reply.error && call->reply.peer.sa.sa_family) {
		server->endpoint->local = call->reply.local;
		server->endpoint->peer = call->reply.peer;
	}
	if (pinned || !pool->checker.check || pool->count == 1)
		return false;
	/*
	 * An attempt that began before the server came back up says nothing of its present state.
	 */
	if (server->up && call->not_before >= server->up_since)
		count_reply_locked(server, call);
	if (has_others_up_locked(server))
		return !server->up;
	/* No other server is up, and this one has just worked, so health-check it at once. */
	if (!server->up && http_succeeded(&call->reply))
		server->next_check = 0;
	return false;
}
