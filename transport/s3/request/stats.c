#include "stats.h"

#include "base/clock.h"
#include "base/thread.h"
#include "call.h"
#include "transport/hidden_keys.h"

void s3_stats_init(struct s3_stats *stats)
{
	nosleep_mutex_init(&stats->lock.mutex);
}

void s3_stats_fini(struct s3_stats *stats)
{
	pthread_mutex_destroy(&stats->lock.mutex);
}

void s3_stats_attempt(const struct s3_call *call)
{
	struct s3_stats *stats = &call->s3->stats;

	if (call->role == S3_ROLE_PRECONDITION_PROBE)
		stats->trial_requests++;
	else if (key_is_lease(call->req->key))
		stats->lease_requests++;
	else
		stats->requests[call->req->op]++;
}

/* Remember the latest error, other than those that are expected in normal use. */
static void note_error(const struct s3_call *call, bool final)
{
	const struct store_req *req = call->req;
	struct s3_stats *stats = &call->s3->stats;
	int result = req->reply.result;

	if (req->route == STORE_ROUTE_PROBE || !result || result == -ENOENT ||
	    result == -EOPNOTSUPP || result == -EPERM || result == -ECANCELED ||
	    (result == -ESTALE && (req->op == STORE_GET || key_is_lease(req->key))) ||
	    (result == -EFBIG && req->any_version))
		return;

	LOCK_GUARD(&stats->lock);
	stats->errors += final && result != -EAGAIN;
	stats->last_error_at = time(NULL);
	err_format(&stats->last_error, "%s \"%.200s\": %s", store_op_name(req->op), req->key,
		   req->reply.err.msg);
}

void s3_stats_retry(const struct s3_call *call)
{
	if (call->role == S3_ROLE_PRECONDITION_PROBE || call->in_health_check)
		return;
	call->s3->stats.retries++;
	note_error(call, false);
}

static void count_payload(const struct s3_call *call, int64_t now)
{
	struct s3_stats *stats = &call->s3->stats;
	struct s3_flow *flow = call->req->op == STORE_GET ? &stats->got : &stats->put;
	struct s3_second *second = &flow->recent[now / SEC % ARRAY_SIZE(flow->recent)];
	LOCK_GUARD(&stats->lock);

	*(s3_moved_by_token(call) ? &flow->by_rdma : &flow->by_http) += call->req->data.len;
	if (second->number != now / SEC)
		*second = (struct s3_second){ .number = now / SEC };
	second->bytes += call->req->data.len;
}

void s3_stats_end(const struct s3_call *call)
{
	const struct store_req *req = call->req;
	int64_t now;

	if (call->role == S3_ROLE_PRECONDITION_PROBE || call->in_health_check)
		return;
	if (req->reply.result)
		note_error(call, true);
	if (key_is_lease(req->key))
		return;
	now = clock_now();
	histogram_add(&call->s3->stats.latency[req->op], now - call->time.started);
	if (!req->reply.result && (req->op == STORE_GET || s3_sends_data(req)))
		count_payload(call, now);
}

void s3_stats_forget_probes(struct s3_stats *stats)
{
	LOCK_GUARD(&stats->lock);

	stats->got = stats->put = (struct s3_flow){ 0 };
	stats->errors = stats->last_error_at = 0;
	*stats->last_error.msg = '\0';
}

/*
 * The bytes a second over the last S3_RATE_SECONDS. The oldest one-second bucket lies partly
 * outside that period, so it counts only in proportion.
 */
static uint64_t rate_of(const struct s3_flow *flow, int64_t now)
{
	double bytes = 0;

	for (size_t i = 0; i < ARRAY_SIZE(flow->recent); i++) {
		int64_t inside = (flow->recent[i].number + 1 + S3_RATE_SECONDS) * SEC - now;

		if (inside > 0)
			bytes += (double)flow->recent[i].bytes * (double)MIN(inside, SEC) / SEC;
	}
	return (uint64_t)(bytes / S3_RATE_SECONDS);
}

void s3_stats_status(struct s3_stats *stats, struct s3_status *out)
{
	int64_t now = clock_now();
	LOCK_GUARD(&stats->lock);

	for (enum store_op op = 0; op < STORE_OPS; op++) {
		out->requests[op] = stats->requests[op];
		out->latency[op] = histogram_read(&stats->latency[op]);
	}
	out->trial_requests = stats->trial_requests;
	out->lease_requests = stats->lease_requests;
	out->retries = stats->retries;
	out->token_failures = stats->token_failures;
	out->rdma_get_bytes = stats->got.by_rdma;
	out->http_get_bytes = stats->got.by_http;
	out->rdma_put_bytes = stats->put.by_rdma;
	out->http_put_bytes = stats->put.by_http;
	out->get_rate = rate_of(&stats->got, now);
	out->put_rate = rate_of(&stats->put, now);
	out->errors = stats->errors;
	out->last_error = stats->last_error;
	out->last_error_at = stats->last_error_at;
}
