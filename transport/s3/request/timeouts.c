#include "timeouts.h"

#include <string.h>

#include "base/clock.h"

/*
 * An attempt that starts close to the deadline still gets this long, so that the user sees the
 * store's own error instead of our time-out.
 */
#define ATTEMPT_TIME_MIN (500 * MSEC)

/* A transfer that moves at least this many bytes a second is never cut off by the deadline. */
#define SLOWEST_LINK (32 * KIB)

/* The bytes a second at which a slow store assembles an upload's parts, or compares two files. */
#define SLOWEST_JOIN (32 * MIB)

/* The bytes a second at which a slow store makes one copy, while it makes many others too. */
#define SLOWEST_COPY (4 * MIB)

/* How long a slow store takes for each object in a batch of deletes. */
#define SLOWEST_DELETE (20 * MSEC)

/* How long the store may need for work during which it sends us nothing. */
static int64_t silent_work_time(const struct s3_call *call)
{
	const struct store_req *req = call->req;

	if (req->op == STORE_COPY && req->size > call->s3->store.copy_max)
		return 0; /* it is made in place, or refused */
	if (s3_copies(req))
		return (int64_t)((req->op == STORE_COPY ? req->size : req->data.len) /
				 SLOWEST_COPY) *
		       SEC;
	if (req->op == STORE_DELETE_MANY)
		return (int64_t)req->victim_count * SLOWEST_DELETE;
	if (req->op == STORE_UPLOAD_FINISH || req->compares)
		return (int64_t)(req->size / SLOWEST_JOIN) * SEC;
	return 0;
}

/* Backdate the start of the call's time-out by time already lost. outage.h says when. */
static void take_over_lost_time(struct s3_call *call)
{
	struct outage *outage = &call->s3->outage;
	int64_t now = call->time.started, call_start = store_call_start();
	int64_t of_repeat =
		s3_is_nested(call) ? now : outage_repeat_waiting_since(outage, call->req, now);
	int64_t of_call = call_start ? outage_call_waiting_since(outage, call->http.traffic_class,
								 call_start, now)
				     : now;

	call->time.counted_from = MIN(of_repeat, of_call);
	call->time.has_own_time = of_repeat + call->s3->config.timeout > now;
}

/*
 * Backdating the time-out (see outage.h) can only make the deadline earlier, and always leaves the
 * call s3_grace_time().
 */
void s3_set_deadline(struct s3_call *call, int64_t start)
{
	const struct store_req *req = call->req;
	const struct s3 *s3 = call->s3;
	int64_t shared;

	call->time.started = start;
	call->time.timeout = req->timeout ? req->timeout : s3->config.timeout;
	take_over_lost_time(call);
	shared = MAX(call->time.counted_from + MAX(call->time.timeout, s3->config.timeout),
		     start + s3_grace_time(s3));
	call->time.deadline = MIN(start + call->time.timeout, shared) + silent_work_time(call);
	if (req->op != STORE_UPLOAD_COPY)
		call->time.allowance = (int64_t)(req->data.len / SLOWEST_LINK) * SEC;
}

/*
 * Whether to wait for a stalled attempt until the deadline, instead of abandoning it and retrying.
 * Probes and the requests made while mounting have short time-outs anyway.
 */
static bool must_wait_out_stall(const struct s3_call *call)
{
	const struct store_req *req = call->req;

	/*
	 * An abandoned attempt may still be carried out after its retry has succeeded. A late
	 * DELETE could then remove a newer file of that name, and a late copy of an object onto
	 * itself could undo a later change of attributes. A late copy for a rename is harmless, as
	 * its source has been deleted by then. A late RENAME could take a directory that has been
	 * made anew.
	 */
	if (req->op == STORE_DELETE || req->op == STORE_DELETE_MANY)
		return call->precondition.enforcement != S3_ENFORCE_BY_STORE;
	if (req->op == STORE_RENAME ||
	    (req->op == STORE_COPY && strcmp(req->source, req->key) == 0))
		return true;
	return req->route == STORE_ROUTE_PROBE || call->role == S3_ROLE_PRECONDITION_PROBE ||
	       !call->s3->connected;
}

void s3_set_attempt_timeouts(struct s3_call *call, int64_t start)
{
	int64_t end = MAX(call->time.deadline, start + ATTEMPT_TIME_MIN), left = end - start;
	int64_t stall = s3_stall_time(call) + silent_work_time(call);

	call->http.not_before = start;
	call->http.deadline = end + call->time.allowance;
	call->http.stall_timeout = must_wait_out_stall(call) ? left : MIN(left, stall);
	/*
	 * A request that has not been sent is always safe to repeat, so never wait long to connect.
	 */
	if (call->http.stall_timeout > stall && !call->http.connect_timeout && call->s3->connected)
		call->http.connect_timeout = s3_stall_time(call);
}

/* Whether the store has really answered, as opposed to failing in a way that is likely to pass. */
static bool is_answer(const struct http_reply *http)
{
	return !http->error && http->status != 408 && http->status != 429 &&
	       (http->status < 500 || http->status == 501 || http->status == 507);
}

/*
 * How long the attempt was making progress. Time spent queued under the concurrency limit counts
 * only if other requests of its class were being answered meanwhile.
 */
static int64_t time_of_progress(const struct s3_call *call)
{
	const struct http_call *http = &call->http;
	bool queue_moved =
		call->s3->outage.classes[http->traffic_class].answered_at > http->not_before;

	return http->reply.moving_for - (queue_moved ? 0 : http->reply.queued_for);
}

void s3_account_attempt(struct s3_call *call)
{
	int64_t credit = MIN(time_of_progress(call), call->time.allowance), now = clock_now();
	struct outage *outage = &call->s3->outage;

	call->time.deadline += credit;
	call->time.allowance -= credit;
	/*
	 * A call that must use one particular server says nothing about the whole store, since that
	 * server alone may be down.
	 */
	if (call->choice.server)
		return;
	if (is_answer(&call->http.reply))
		outage_note_answer(outage, call->http.traffic_class, now);
	else
		outage_note_failure(outage, call->http.traffic_class,
				    call->http.not_before + credit, now);
}

/*
 * If the call repeated a request that had already used up the time-out, its own expiry is not
 * recorded. So the next request for the key gets a full time-out again.
 */
void s3_account_call(struct s3_call *call)
{
	const struct store_req *req = call->req;

	if (s3_is_nested(call) || req->timeout || req->few_retries)
		return;
	if (req->reply.result == -EAGAIN || (req->reply.expired && call->time.has_own_time))
		outage_note_ended_request(&call->s3->outage, req, call->time.counted_from,
					  clock_now());
}
