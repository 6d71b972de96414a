/*
 * client.h: the state of an S3 client, which all of transport/s3 shares. include/transport/s3.h is
 * its public face.
 *
 * Each of these folders uses only those that follow it:
 *
 * - probe/ finds out what the store and each server can do.
 * - request/ builds, sends, reads and retries one request; request/ops/ has each S3 operation.
 * - endpoints/ keeps the list of servers, and picks one for each attempt.
 */
#pragma once

#include <stdatomic.h>

#include "aws/credential_refresh.h"
#include "base/workq.h"
#include "http/http.h"
#include "s3/endpoints/pool.h"
#include "s3/request/outage.h"
#include "s3/request/precondition_support.h"
#include "s3/request/region_and_clock.h"
#include "s3/request/stats.h"

/* Whether the store checks the CRC of an upload. One that does echoes it in its reply. */
enum s3_crc_support {
	S3_CRC_UNKNOWN,
	S3_CRC_CHECKED,
	S3_CRC_IGNORED,
};

/* An API that the store may lack, or that our credentials may not be allowed to use. */
struct s3_optional_api {
	/* Send no such request before this time, which is FOREVER if the store lacks the API. */
	_Atomic int64_t ask_after;
	atomic_bool allowed; /* it has worked for at least one object */
};

/* What the store has shown so far about tags and ACLs. */
struct s3_tag_acl_support {
	struct s3_optional_api tags, acls;
	/*
	 * A HEAD reply gives the number of tags, so a reply without that header means that there
	 * are none.
	 */
	atomic_bool counts_tags;
	atomic_bool keeps_tags[STORE_OPS]; /* this operation has been seen not to lose tags */
	atomic_bool asked_ownership;	   /* the bucket's ownership controls are read only once */
	atomic_bool warned_of_grants;
};

struct s3 {
	struct store store;
	struct s3_config config;
	struct http_engine *http;
	struct aws_provider *provider;
	struct workq *probe_cleanup; /* retries deleting the objects of precondition probes */
	/* Computes long checksums, which would hold up the I/O threads. */
	struct workq *verifiers;

	/* These are set while mounting, and only read afterwards. */
	bool connected;		   /* the first listing has succeeded */
	struct s3_endpoint *first; /* the endpoint that answered that listing */
	struct s3_rdma_dialect dialect;
	unsigned proved_count; /* how many operations worked by RDMA in s3_negotiate() */
	struct store_gate *write_gate;
	bool read_only; /* health checks must not write */

	/* Each of these has a lock of its own. */
	struct s3_endpoint_pool pool;
	struct s3_precondition_table preconditions;
	struct s3_region_clock region_clock;
	struct s3_stats stats;
	struct outage outage;

	/* What replies have shown about the store. These are atomic, and have no lock. */
	atomic_bool gives_request_ids; /* its replies have x-amz-request-id, unlike a proxy's */
	atomic_bool cannot_copy;       /* the store lacks UploadPartCopy */
	atomic_bool cannot_list_meta;  /* it lists, but refuses to do so with metadata */
	atomic_bool cannot_batch;      /* it lacks DeleteObjects */
	atomic_bool versioned;	       /* the bucket keeps versions */
	_Atomic enum s3_crc_support crc_support;
	struct s3_tag_acl_support tag_acl_support;
};

/*
 * Create a client without contacting the store. s3_create() also fetches the credentials;
 * s3_create_keyless() does not.
 */
int s3_create(const struct s3_config *config, struct s3 **out, struct err *err);
int s3_create_keyless(const struct s3_config *config, struct s3 **out, struct err *err);

/* The kind of checksum that every upload carries. It does not change once the fabric is chosen. */
static inline enum checksum_kind s3_checksum(const struct s3 *s3)
{
	return s3->dialect.checksum;
}

/*
 * The RDMA settings for a client that uses only HTTP, and so sends no tokens. @why is shown in the
 * status as the reason.
 */
static inline struct s3_rdma_dialect s3_http_dialect(const struct s3 *s3, const char *why)
{
	struct s3_rdma_dialect dialect = { .fabric = fabric_http(),
					   .checksum = s3->config.checksum };

	err_format(&dialect.why_none, "%s", why);
	return dialect;
}

/*
 * The time-out of a request that only tests what the store supports. It is short, because a
 * program's write is held up until the request ends.
 */
static inline int64_t s3_probe_timeout(const struct s3 *s3)
{
	return MIN(s3->config.timeout / 3, 5 * SEC);
}
