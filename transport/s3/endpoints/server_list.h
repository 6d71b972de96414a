/*
 * server_list.h: the data of the endpoint pool, and the life cycle of a server in it.
 *
 * An endpoint is a URL that the user gave. A server is where an attempt is sent: an endpoint as a
 * whole or, if its host name has several addresses, one of those. A server that fails is marked
 * down, and comes back up when it passes a health check. A server whose address has left the DNS is
 * retired, which removes it for good.
 *
 * Ownership: servers are reference counted. A retired one is freed with its last reference.
 * Threading: any thread. The pool's lock is taken before the lock of a server's token policy, and
 *            before that of the work queue.
 */
#pragma once

#include "base/lock.h"
#include "base/workq.h"
#include "http/http.h"
#include "http/url.h"
#include "rdma_token_policy.h"

/* The shortest and the longest wait before a server that is down gets a health check. */
#define S3_CHECK_PAUSE (2 * SEC)
#define S3_CHECK_PAUSE_MAX (32 * SEC)

LOCK_CLASS(s3_pool_lock);

struct s3_endpoint {
	struct s3_endpoint_pool *pool;
	struct http_url url;
	bool virtual_host;    /* the bucket goes in the host name instead of the path */
	atomic_bool accepted; /* trusted to lead to the same store as the other endpoints */
	atomic_bool proven; /* it is the first one used, or a health check has shown that it does */
	atomic_bool mismatched; /* a health check has once shown that it leads to another store */
	struct work lookup;	/* resolves the host name */

	/* A listing through it has come with RENAMES_HEADER. */
	atomic_bool offers_renames;

	/* Guarded by the pool's lock. */
	union net_addr local GUARDED_BY(s3_pool_lock); /* our end of the last answered connection */
	union net_addr peer GUARDED_BY(s3_pool_lock);  /* the server's end of that connection */
	/* FOREVER while a DNS lookup is running, and for a host that needs none. */
	int64_t next_lookup GUARDED_BY(s3_pool_lock);
};

struct s3_server {
	struct s3_endpoint *endpoint;
	union net_addr address; /* AF_UNSPEC if libcurl chooses the address */
	char name[S3_SERVER_NAME_SIZE];
	char label[S3_SERVER_NAME_SIZE + 2]; /* prefix of log lines; empty for a lone server */
	struct s3_token_policy tokens;
	struct work health_check;

	/* Guarded by the pool's lock. */
	bool up GUARDED_BY(s3_pool_lock);
	bool checking GUARDED_BY(s3_pool_lock); /* a health check is queued or running */
	/*
	 * The latest DNS lookup has superseded this server, which stays until a replacement is up.
	 */
	bool leaving GUARDED_BY(s3_pool_lock);
	bool retired GUARDED_BY(s3_pool_lock);	      /* out of use; freed when @refs is 0 */
	struct err why_down GUARDED_BY(s3_pool_lock); /* empty unless it has failed */
	unsigned refs GUARDED_BY(s3_pool_lock);	      /* also the measure of how busy it is */
	uint64_t attempts GUARDED_BY(s3_pool_lock);
	uint64_t drops GUARDED_BY(s3_pool_lock);     /* how often it has been marked down */
	unsigned failures GUARDED_BY(s3_pool_lock);  /* how many attempts in a row have failed */
	int64_t busy_since GUARDED_BY(s3_pool_lock); /* when a run of 503s began, or 0 */
	int64_t up_since GUARDED_BY(s3_pool_lock);
	/* The wait between going down and the first health check. */
	int64_t pause GUARDED_BY(s3_pool_lock);
	int64_t next_check GUARDED_BY(s3_pool_lock);
	struct s3_server *prev GUARDED_BY(s3_pool_lock), *next GUARDED_BY(s3_pool_lock);
};

/* How to health-check a server. The mount and the gateway's relay each have their own way. */
struct s3_health_checker {
	/*
	 * Runs on a background thread, and may sleep. Return: 0 if @server is fit for use; 1 if it
	 * is fit, but should be checked again because more of its RDMA operations may work later;
	 * -EXDEV if it belongs to another store; or another negative errno.
	 */
	int (*check)(void *context, struct s3_server *server, struct err *err);
	void *context;
};

struct s3_endpoint_pool {
	const struct s3_rdma_dialect *dialect;
	const char *bucket;
	struct s3_endpoint *endpoints;
	unsigned endpoint_count;

	/* The lock guards the rest. */
	struct s3_pool_lock lock;
	struct s3_server *servers GUARDED_BY(s3_pool_lock); /* least recently picked first */
	unsigned count GUARDED_BY(s3_pool_lock);	    /* how many servers are not retired */
	/* Zero before s3_refresh_start() and after s3_refresh_stop(). */
	struct s3_health_checker checker GUARDED_BY(s3_pool_lock);
	struct workq *queue GUARDED_BY(s3_pool_lock); /* runs health checks and DNS lookups */
	unsigned tasks GUARDED_BY(s3_pool_lock);      /* how many jobs are queued or running */
	pthread_cond_t task_ended;
};

/*
 * Add a server that is down, and due for a health check. With a NULL @address it stands for the
 * whole endpoint. Return: NULL if out of memory.
 */
struct s3_server *s3_server_add_locked(struct s3_endpoint *endpoint, const union net_addr *address)
	REQUIRES(s3_pool_lock);

/* Take @server out of use for good. It is freed as soon as it has no references. */
void s3_server_retire_locked(struct s3_server *server) REQUIRES(s3_pool_lock);

/* Unlink and free @server, which must have no references. */
void s3_server_remove_locked(struct s3_server *server) REQUIRES(s3_pool_lock);

/* Give up a reference. */
void s3_server_put(struct s3_server *server);
void s3_server_put_locked(struct s3_server *server) REQUIRES(s3_pool_lock);

/*
 * Stop using @server until it passes a health check. An empty @why means that the server has not
 * failed but is merely unchecked, so the check is due at once. s3_server_mark_down() does nothing
 * to a server that is down already, unlike the _locked form.
 */
void s3_server_mark_down(struct s3_server *server, const char *why);
void s3_server_mark_down_locked(struct s3_server *server, const char *why) REQUIRES(s3_pool_lock);
