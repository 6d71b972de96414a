/*
 * s3.h: the store that speaks S3, by token where the server has proved that it can.
 *
 * Threading: open, negotiate, drop, spread and close from one thread, with no request under way.
 *            The rest from any thread.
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

/* Every string, and the source of keys, is borrowed until s3_close(). */
struct s3_config {
	const char *endpoint; /* http(s)://HOST[:PORT], or several that lead to one store */
	const char *region;
	const char *bucket;
	const char *prefix; /* empty, or ending in '/' */
	const struct aws_source *credentials;
	const char *ca_bundle;			    /* or NULL for the system's */
	const char *endpoint_from, *ca_bundle_from; /* the settings to name in advice, or NULL */
	enum aws_addressing addressing;
	const char *storage_class, *sse, *sse_kms_key; /* NULL leaves an object its own */
	bool requester_pays;
	enum checksum_kind checksum;
	int64_t timeout;
};

/* The wait for the first keys, and for the first answer. With both, s3_open() stays under 10 s. */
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
	bool keep_checksum;			/* even if the fabric's servers expect another */

	/*
	 * If set, hears of each fabric that is tried: first with STORE_OPS of its opening, and then
	 * of each operation. -ENODATA means that the bucket gave no means of trying.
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
	struct err reason; /* why anything goes by HTTP */
	size_t limits[STORE_OPS];
};

/* An endpoint, or one of several addresses of its name. */
struct s3_server_status {
	char name[S3_SERVER_NAME_SIZE];
	bool up; /* if not, the tokens' reason says why */
	uint64_t attempts;
	struct s3_token_status tokens;
};

struct s3_status {
	struct s3_token_status tokens; /* of the server where they do best */
	uint64_t rdma_get_bytes, rdma_put_bytes, http_get_bytes, http_put_bytes;
	uint64_t get_rate, put_rate;  /* bytes a second, over the last S3_RATE_SECONDS */
	uint64_t requests[STORE_OPS]; /* every attempt counts */
	uint64_t trial_requests;      /* of conditions, and not among those */
	uint64_t retries, token_failures, throttled;
	uint64_t errors; /* requests that failed for good, other than for a key that is absent */
	struct histogram_reading latency[STORE_OPS]; /* of requests, with all their attempts */
	struct err last_error; /* of an attempt, even if a later one succeeded; or empty */
	time_t last_error_at;
	bool ignores_checksums; /* as far as a PUT has shown */
	struct {
		unsigned names, reads, writes;
	} concurrency;	    /* how many requests may be under way just now */
	char region[64];    /* that requests are signed for, */
	int64_t clock_skew; /* and the seconds that are added to our time */

	char credentials[AWS_NAME_SIZE]; /* where the keys come from; no secret */
	time_t credentials_expire_at;	 /* or 0 for never */
};

/* The operations that can have a token, up to STORE_OPS. */
extern const enum store_op s3_token_ops[];

/* What an endpoint gives away without credentials. */
struct s3_greeting {
	char origin[S3_SERVER_NAME_SIZE];
	union net_addr local, peer; /* the ends of the connection */
	bool dated;		    /* the reply had a Date, */
	int64_t skew;		    /* which was this many seconds ahead of our clock */
};

/* Send an unsigned HEAD for the bucket, until an endpoint answers. A refusal is an answer too. */
int s3_greet(const struct s3_config *config, struct s3_greeting *out, struct err *err);

/* Succeeds only once an endpoint has listed the bucket for these credentials. Starts on HTTP. */
int s3_open(const struct s3_config *config, struct s3 **out, struct err *err);
void s3_close(struct s3 *s3);

struct store *s3_store(struct s3 *s3);

/* Find a fabric by probing. It fails only if the fabric that @config names cannot be had. */
int s3_negotiate(struct s3 *s3, const struct s3_rdma_config *config, struct err *err);

/* The fabric whose blocks can travel by token. It lasts until it is dropped, or s3_close(). */
struct fabric *s3_fabric(struct s3 *s3);

/* Close the fabric, whose blocks must all be withdrawn, and stay on HTTP for this reason. */
void s3_drop_fabric(struct s3 *s3, const char *reason);

/*
 * One server has had all requests so far. From now on the others are tried in the background, and
 * share them once they are found fit. This waits up to @patience for the first round.
 * The fabric can no longer be dropped.
 */
void s3_spread(struct s3 *s3, bool read_only, int64_t patience);

/* End all requests, present and future, with -ECANCELED. */
void s3_cancel_all(struct s3 *s3);

void s3_status(struct s3 *s3, struct s3_status *out);
size_t s3_servers(struct s3 *s3, struct s3_server_status out[S3_SERVERS_MAX]); /* by name */
