/*
 * roster.h: the servers of one store: which are in use, and which gets the next attempt.
 *
 * A server is an endpoint, or one of several addresses of an endpoint's name. One that fails is
 * dropped, and is back only once a visit has found it fit. The only server of a store is never
 * dropped. There is no timer: a request, or a call for the status, starts the chores that are due.
 *
 * Ownership: a server stays put from s3_pool_pick() or s3_endpoint_get_server() until
 * s3_server_put(). Threading: any thread, but for init and fini. The lock comes before those of the
 * tokens and of the queue of chores. Blocking:  only start, stop and fini sleep.
 */
#pragma once

#include "base/workq.h"
#include "http/http.h"
#include "http/url.h"
#include "token_policy.h"

#define S3_CHECK_PAUSE (2 * SEC)
#define S3_CHECK_PAUSE_MAX (32 * SEC)

struct s3_endpoint {
	struct s3_endpoint_pool *pool;
	struct http_url url;
	bool virtual_host;	/* the bucket goes in the host's name, and not in the path */
	atomic_bool accepted;	/* as having the same objects as the others that are */
	atomic_bool mismatched; /* it has once been seen to differ */

	/* Under the roster's lock. */
	union net_addr local, peer; /* the ends of the last connection that got an answer */
	struct work lookup;
	int64_t next_lookup; /* FOREVER during one, and for a host that needs none */
};

struct s3_server {
	struct s3_endpoint *endpoint;
	union net_addr address; /* of no family if the choice is libcurl's */
	char name[S3_SERVER_NAME_SIZE], label[S3_SERVER_NAME_SIZE + 2];
	struct s3_token_policy tokens;

	/* Under the roster's lock. */
	bool up, retired, checking;
	bool leaving;	     /* it stays only until a successor is up */
	struct err why_down; /* empty unless it has failed */
	unsigned refs;
	uint64_t attempts, drops;
	unsigned failures;  /* in a row, */
	int64_t busy_since; /* and when the 503s in a row began, or 0 */
	int64_t up_since, pause, next_check;
	struct work health_check;
	struct s3_server *prev, *next;
};

struct s3_health_checker {
	/*
	 * Runs on a thread of the roster, and may sleep. Return: 0 if @server is fit for use; 1 if
	 * it is, but may be fitter later; -EXDEV if it is another store's; or another failure.
	 */
	int (*health_check)(void *context, struct s3_server *server, struct err *err);
	void *context;
};

struct s3_endpoint_pool {
	const struct s3_rdma_dialect *dialect;
	const char *bucket;
	struct s3_endpoint *endpoints;
	unsigned endpoint_count;

	pthread_mutex_t lock;	   /* guards the rest */
	struct s3_server *servers; /* whichever has waited longest for an attempt comes first */
	unsigned count;		   /* of those that have not gone */
	struct s3_health_checker checker; /* zero before the start and after the stop */
	struct workq *queue;
	unsigned tasks; /* queued or under way */
	pthread_cond_t task_ended;
};

/* What an attempt would like. */
struct s3_server_choice {
	struct s3_server *server;      /* this one, up or not, which the caller holds; or NULL */
	const struct s3_server *avoid; /* only compared, so it need not be held */
	const struct store_req *token; /* one that would take a token for this; or NULL */
};

/* Each endpoint starts as one server, which is up. Call fini whatever the result. */
int s3_pool_init(struct s3_endpoint_pool *pool, const struct s3_config *config,
		 const struct s3_rdma_dialect *dialect, struct err *err);
void s3_pool_fini(struct s3_endpoint_pool *pool); /* cancel the requests of any visit first */

/* The least busy of those that best fit @choice. If none is up, the others have their turns. */
struct s3_server *s3_pool_pick(struct s3_endpoint_pool *pool,
			       const struct s3_server_choice *choice);

/* Before the start: the one server of @endpoint, or NULL if that has failed. */
struct s3_server *s3_endpoint_get_server(struct s3_endpoint *endpoint);
void s3_server_put(struct s3_server *server);

/* Point @call at @server, in all but its URL. */
void s3_server_route(struct s3_server *server, struct http_call *call);

/*
 * How a call has ended. One that was @pinned to @server is for its visit to judge.
 * Return: whether @server is down, and another up.
 */
bool s3_server_report(struct s3_server *server, const struct http_call *call, bool pinned);

/* Hold @server once more, if another is up. Return: whether one is. */
bool s3_server_get_if_others_up(struct s3_server *server);

/* Until a visit finds it fit. With an empty @why it has not failed, and that is due at once. */
void s3_server_mark_down(struct s3_server *server, const char *why);

size_t s3_pool_token_limit(struct s3_endpoint_pool *pool, enum store_op op);
void s3_pool_token_status(struct s3_endpoint_pool *pool, struct s3_token_status *out);
size_t s3_pool_list(struct s3_endpoint_pool *pool, struct s3_server_status out[S3_SERVERS_MAX]);

/* chores.c. Let them run, and wait until @deadline for those that are due. */
void s3_refresh_start(struct s3_endpoint_pool *pool, struct s3_health_checker checker,
		      int64_t deadline);

/* Start no more, and wait until @deadline for those under way. */
void s3_refresh_stop(struct s3_endpoint_pool *pool, int64_t deadline);

/* Have @server, which stays as it is, visited as soon as chores run. */
void s3_refresh_recheck(struct s3_server *server);

/* What the two files share. A new server is down, and due for a visit. */
struct s3_server *s3_server_add_locked(struct s3_endpoint *endpoint, const union net_addr *address);
void s3_server_retire_locked(struct s3_server *server);
void s3_server_put_locked(struct s3_server *server);
void s3_server_mark_down_locked(struct s3_server *server, const char *why);
void s3_refresh_due_locked(struct s3_endpoint_pool *pool);
