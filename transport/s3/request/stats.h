/*
 * stats.h: what the client counts about its requests, for s3_status().
 *
 * Threading: any thread. The lock is a leaf.
 */
#pragma once

#include "base/lock.h"
#include "transport/s3.h"

struct s3_call;

LOCK_CLASS(s3_stats_lock);

struct s3_stats {
	_Atomic uint64_t requests[STORE_OPS], trial_requests, lease_requests;
	_Atomic uint64_t retries, token_failures;
	struct histogram latency[STORE_OPS];

	struct s3_stats_lock lock; /* guards the fields below; those above are atomic */
	struct s3_flow {
		uint64_t by_rdma, by_http;
		struct s3_second {
			int64_t number; /* which second of clock_now() it is */
			uint64_t bytes;
		} recent[S3_RATE_SECONDS + 1];
	} got GUARDED_BY(s3_stats_lock), put GUARDED_BY(s3_stats_lock);
	uint64_t errors GUARDED_BY(s3_stats_lock);
	struct err last_error GUARDED_BY(s3_stats_lock);
	time_t last_error_at GUARDED_BY(s3_stats_lock);
};

void s3_stats_init(struct s3_stats *stats);
void s3_stats_fini(struct s3_stats *stats);

/*
 * s3_stats_attempt() counts an attempt that is being sent, s3_stats_retry() an attempt that has
 * failed and will be repeated, and s3_stats_end() the end of a call.
 */
void s3_stats_attempt(const struct s3_call *call);
void s3_stats_retry(const struct s3_call *call);
void s3_stats_end(const struct s3_call *call);

/*
 * Reset the counts of bytes and errors after the RDMA negotiation. Its probes moved no file's data,
 * and their failures harmed nobody.
 */
void s3_stats_forget_probes(struct s3_stats *stats);

void s3_stats_status(struct s3_stats *stats, struct s3_status *out);
