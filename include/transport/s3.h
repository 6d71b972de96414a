/*
 * s3.h: the S3 client, which implements store.h. Data moves by RDMA where a probe has shown that
 * the server handles RDMA tokens, and otherwise by HTTP.
 *
 * Threading: call s3_open(), s3_negotiate(), s3_drop_fabric(), s3_use_all_servers() and s3_close()
 * from one thread, with no request under way. Call the rest from any thread.
 */
#pragma once

#include "base/clock.h"
#include "base/histogram.h"
#include "transport/aws.h"
#include "transport/store.h"

#define S3_ENDPOINT_SEPARATOR "+"
#define S3_SERVERS_MAX 64
#define S3_SERVER_NAME_SIZE 256

struct s3;

/* The strings and @credentials are not copied, and must stay valid until s3_close(). */
struct s3_config {
	/* A URL, http(s)://HOST[:PORT], or several that lead to the same store. */
	const char *endpoint;
	/* Bit N asks s3_open() to start on URL N rather than on an earlier one, if it answers. */
	uint64_t preferred_endpoints;
	const char *region;
	const char *bucket;
	const char *prefix; /* empty, or ending in '/' */
	const struct aws_source *credentials;
	const char *ca_bundle; /* or NULL for the system's */
	/*
	 * The names of the options or environment variables that set @endpoint and @ca_bundle, for
	 * use in error messages; or NULL.
	 */
	const char *endpoint_from, *ca_bundle_from;
	enum aws_addressing addressing;
	const char *storage_class, *sse, *sse_kms_key; /* NULL keeps each object's own setting */
	bool requester_pays;
	enum checksum_kind checksum;
	int64_t timeout;
	uint64_t mem; /* the size of the pool, or 0; a large one allows more requests in flight */
};

/*
 * How long to wait for the first credentials, and then again for the store's first reply. The limit
 * is short enough that s3_open() takes less than 10 s in all.
 */
static inline int64_t s3_first_timeout(const struct s3_config *config)
{
	return MIN(config->timeout, 6 * SEC);
}

static inline const char *s3_endpoint_setting(const struct s3_config *config)
{
	return config->endpoint_from ?: "the endpoint";
}

struct s3_rdma_config {
	const struct fabric_ops *fabric;	/* NULL: the best that works, else HTTP */
	const struct fabric_settings *settings; /* borrowed until s3_close() */
	bool read_only;				/* probe without writing */
	bool keep_checksum; /* keep the configured checksum, even if the fabric prefers another */

	/*
	 * If set, this is called for each fabric that is tried. The first call has @op STORE_OPS
	 * and the result of opening the fabric. One call follows for each operation that can use a
	 * token. -ENODATA means that the operation could not be tried, as in an empty bucket that
	 * we may not write to.
	 */
	void (*report)(void *context, const struct fabric_ops *fabric, enum store_op op, int result,
		       const char *why_not);
	void *context;
};

#define S3_CHECKSUM_GAP                                                                            \
	"the store ignores checksums, so downloads that are damaged on the way go unnoticed"

#define S3_RATE_SECONDS 5

struct s3_token_status {
	const char *transport;
	struct err reason; /* why some or all transfers go by HTTP, if they do */
	size_t limits[STORE_OPS];
};

/* A server is an endpoint or, if its host name has several addresses, one of those. */
struct s3_server_status {
	char name[S3_SERVER_NAME_SIZE];
	bool up; /* if it is down, @tokens.reason says why */
	uint64_t attempts;
	struct s3_token_status tokens;
};

struct s3_status {
	struct s3_token_status tokens; /* those of the server with the highest RDMA size limits */
	uint64_t rdma_get_bytes, rdma_put_bytes, http_get_bytes, http_put_bytes;
	uint64_t get_rate, put_rate;  /* bytes a second, over the last S3_RATE_SECONDS */
	uint64_t requests[STORE_OPS]; /* every attempt counts */
	uint64_t trial_requests; /* attempts of precondition probes, which are not in @requests */
	uint64_t lease_requests; /* attempts on leases, which are not in @requests either */
	uint64_t retries, token_failures, throttled;
	uint64_t errors; /* requests that failed for good, other than for an absent key */
	struct histogram_reading latency[STORE_OPS]; /* of whole requests, including retries */
	struct err last_error; /* of any attempt, even if a retry succeeded; or empty */
	time_t last_error_at;
	bool ignores_checksums; /* a PUT has shown that the store does not check CRCs */
	struct {
		unsigned names, reads, writes;
	} concurrency;	    /* how many requests may be under way just now */
	char region[64];    /* the region that requests are signed for */
	int64_t clock_skew; /* the seconds that are added to our time when signing */

	char credentials[AWS_NAME_SIZE]; /* where the credentials come from; not secret */
	time_t credentials_expire_at;	 /* or 0 for never */
};

/* The operations that can have an RDMA token. STORE_OPS ends the list. */
extern const enum store_op s3_token_ops[];

/* What can be learnt about an endpoint without credentials. */
struct s3_ping_reply {
	char origin[S3_SERVER_NAME_SIZE];
	union net_addr local, peer; /* the ends of the connection */
	bool dated;		    /* the reply had a Date header */
	int64_t skew;		    /* how many seconds that date was ahead of our clock */
};

/*
 * Send an unsigned HEAD for the bucket to each endpoint in turn, until one replies. Any HTTP status
 * counts as a reply.
 */
int s3_ping(const struct s3_config *config, struct s3_ping_reply *out, struct err *err);

/*
 * This succeeds only if an endpoint lists the bucket with these credentials. The client uses HTTP
 * until s3_negotiate().
 */
int s3_open(const struct s3_config *config, struct s3 **out, struct err *err);
void s3_close(struct s3 *s3);

struct store *s3_store(struct s3 *s3);

/*
 * Ask @gate just before each attempt to create, replace or delete a user's object. It is borrowed,
 * and may be NULL. No such request may be in progress during this call.
 */
void s3_set_write_gate(struct s3 *s3, struct store_gate *gate);

/*
 * Choose an RDMA fabric by probing. This fails only if @config names a particular fabric, and that
 * fabric does not work.
 */
int s3_negotiate(struct s3 *s3, const struct s3_rdma_config *config, struct err *err);

/*
 * Return the chosen fabric. Only data in memory blocks from this fabric can move by RDMA. The
 * fabric is valid until s3_drop_fabric() or s3_close().
 */
struct fabric *s3_fabric(struct s3 *s3);

/*
 * Close the fabric and use HTTP from now on. All its blocks must have been freed. @reason
 * appears in the status.
 */
void s3_drop_fabric(struct s3 *s3, const char *reason);

/*
 * Start using all servers. Until this call, a single server gets every request. The others are
 * health-checked in the background, and share the requests once they pass. This waits up to
 * @wait_limit for the first round of checks. Afterwards the fabric can no longer be dropped.
 */
void s3_use_all_servers(struct s3 *s3, bool read_only, int64_t wait_limit);

/* Masks in which bit N stands for URL N of the endpoint. */
struct s3_compared_endpoints {
	uint64_t same_store;  /* s3_open() started on it, or a health check has shown it to match */
	uint64_t other_store; /* a health check has once shown that it does not */
};

struct s3_compared_endpoints s3_compared_endpoints(struct s3 *s3);

/* End all requests, present and future, with -ECANCELED. */
void s3_cancel_all(struct s3 *s3);

void s3_status(struct s3 *s3, struct s3_status *out);
/* Report on every server, sorted by name. Return: how many there are. */
size_t s3_servers(struct s3 *s3, struct s3_server_status out[S3_SERVERS_MAX]);
