#include "retry.h"

#include <stdlib.h>
#include <string.h>

#include "auth_errors.h"
#include "backoff.h"
#include "base/log.h"
#include "build.h"
#include "denial_recheck.h"
#include "preconditions.h"
#include "rdma_token_reply.h"
#include "reply.h"
#include "s3/endpoints/failure_detection.h"
#include "s3/request/ops/checksums.h"
#include "s3/request/ops/copy.h"
#include "s3/request/ops/delete_many.h"
#include "s3/request/ops/listing.h"
#include "s3/request/ops/rename.h"
#include "s3/request/ops/tags_acls.h"
#include "timeouts.h"
#include "transport/hidden_keys.h"
#include "write_gate.h"

enum {
	FEW_ATTEMPTS = 4,
	/*
	 * A throttling reply lowers the concurrency limit only during this many attempts of a call.
	 * Otherwise one object that is always throttled would slow down all other requests for a
	 * long time.
	 */
	THROTTLE_COUNTED_ATTEMPTS = 6,
};

/* Checksumming this much on the spot takes less time than waking another thread for it. */
#define QUICK_CHECKSUM_MAX (128 * KIB)

static void start_attempt(struct s3_call *call, int64_t start);

static void finish(struct s3_call *call)
{
	struct store_req *req = call->req;
	const char *version = fields_get(&call->http.reply.headers, "x-amz-version-id");

	s3_account_call(call);
	s3_stats_end(call);
	s3_compare_servers(call);
	if (version) {
		req->reply.version = strdup(version);
		call->s3->versioned = true;
	}
	s3_release_attempt(call);
	free(call);
	req->done(req);
}

/*
 * A request that was sent may have been carried out, or may still be, unless a complete 3xx or 4xx
 * reply says that it was refused.
 */
static bool may_have_worked(const struct http_reply *http)
{
	return http->sent && (http->error || (http->status / 100 != 3 && http->status / 100 != 4));
}

/* A 500 or a 503 is the store's answer. A 502 or a 504 comes from a proxy that has had none. */
static bool is_unanswered(const struct http_reply *http)
{
	return may_have_worked(http) &&
	       (http->error || (http->status != 500 && http->status != 503));
}

/*
 * Start another attempt at @start. The store reply is cleared, except for @exposed, @repeated,
 * @unanswered and @corrupted, which warn about earlier attempts.
 */
static void retry(struct s3_call *call, int64_t start)
{
	struct store_req *req = call->req;
	bool exposed = req->reply.exposed, corrupted = req->reply.corrupted;
	bool repeated = req->reply.repeated || may_have_worked(&call->http.reply);
	bool unanswered = req->reply.unanswered || is_unanswered(&call->http.reply);

	log_debug("%s \"%s\": %s; trying again", store_op_name(req->op), req->key,
		  req->reply.err.msg);
	s3_stats_retry(call);
	store_req_fini(req);
	req->reply.exposed = exposed;
	req->reply.repeated = repeated;
	req->reply.unanswered = unanswered;
	req->reply.corrupted = corrupted;
	s3_release_attempt(call);
	start_attempt(call, start);
}

/*
 * Retry after a pause. End the call instead if the pause would pass the deadline, or if no attempts
 * are left. A batch of deletes ends too, because the caller must check its objects again.
 */
static void retry_after_backoff(struct s3_call *call)
{
	int64_t start = clock_now() + s3_backoff(call);
	bool spent = call->retry_limit == S3_FEW_ATTEMPTS && call->attempts >= FEW_ATTEMPTS;

	call->req->reply.expired =
		start >= call->time.deadline || (spent && call->req->few_retries);
	if (start < call->time.deadline && !spent && call->req->op != STORE_DELETE_MANY)
		retry(call, start);
	else
		finish(call);
}

/*
 * The attempt's token has failed. An upload is repeated by HTTP, even if its deadline has passed,
 * because RDMA must never be the reason that data is lost. A GET ends with -EAGAIN: the server may
 * still write to its buffer, so the caller has to ask again with another buffer. A probe is a test
 * of the token, so it never falls back.
 */
static void fall_back_to_http(struct s3_call *call)
{
	struct store_req *req = call->req;
	int64_t now = clock_now();

	if (req->route == STORE_ROUTE_PROBE && req->reply.result == -EIO) {
		retry_after_backoff(call); /* the server may just be busy */
	} else if (req->route == STORE_ROUTE_PROBE) {
		finish(call);
	} else if (req->op == STORE_GET) {
		req->reply.result = -EAGAIN;
		finish(call);
	} else {
		call->fallbacks |= S3_FALLBACK_NO_TOKEN;
		if (fields_get(&call->http.reply.headers, "retry-after"))
			now += s3_backoff(call);
		call->time.deadline = MAX(call->time.deadline, now + s3_grace_time(call->s3));
		retry(call, now);
	}
}

/*
 * Retry without a pause, after a refusal that may not recur. A GET with a token cannot be retried
 * here: the server may still write to its buffer, so the caller has to ask again with another
 * buffer.
 */
static void retry_now(struct s3_call *call)
{
	if (s3_has_token(call) && call->req->op == STORE_GET) {
		call->req->reply.result = -EAGAIN;
		finish(call);
	} else {
		retry(call, clock_now());
	}
}

/* The reply has been read and verified. End the call, or choose how to repeat it. */
static void decide_next(struct s3_call *call, enum s3_verdict verdict)
{
	/*
	 * If a transfer by HTTP has failed too, earlier failures of tokens may not have been the
	 * fabric's fault.
	 */
	if (verdict == S3_RETRY && !s3_moved_by_token(call) && call->req->data.addr)
		s3_tokens_shorten_backoff(&call->attempt.server->tokens, call->req->op);
	if (s3_moved_by_token(call) && s3_conclude_token(call, verdict) == S3_TOKEN_FAILED)
		fall_back_to_http(call);
	else if (s3_ask_another_server(call))
		retry_now(call);
	else if (verdict == S3_RETRY)
		retry_after_backoff(call);
	else if (s3_retry_without_grants(call) || s3_retry_in_other_form(call) ||
		 s3_retry_with_plain_source(call) || s3_retry_as_plain_listing(call))
		retry(call, clock_now());
	else
		finish(call);
}

static void verify(struct work *work)
{
	struct s3_call *call = container_of(work, struct s3_call, verify);

	decide_next(call, s3_verify_reply(call));
}

static void read_answer(struct s3_call *call, enum s3_token_outcome outcome)
{
	enum s3_verdict verdict;

	if (outcome == S3_TOKEN_FAILED) {
		fall_back_to_http(call);
		return;
	}
	verdict = s3_read_reply(call);
	if (call->req->reply.result || !s3_reply_checksum(call))
		decide_next(call, verdict);
	else if (call->req->data.len <= QUICK_CHECKSUM_MAX)
		verify(&call->verify);
	else
		workq_add(call->s3->verifiers, &call->verify);
}

static void confirmation_done(struct store_req *head)
{
	struct s3_call *call = container_of(head, struct s3_call, head);
	enum s3_token_outcome outcome = s3_read_token_confirmation(call, &head->reply);

	store_req_fini(head);
	read_answer(call, outcome);
}

/* Send a HEAD to see what a PUT by token has stored, since its reply does not say. */
static void confirm(struct s3_call *call)
{
	call->head = (struct store_req){ .op = STORE_HEAD,
					 .key = call->req->key,
					 .timeout = s3_stall_time(call),
					 .done = confirmation_done };
	s3_start(call->s3, &call->head,
		 (struct s3_call_options){ .role = S3_ROLE_TOKEN_CONFIRMATION,
					   .server = call->choice.server,
					   .in_health_check = call->in_health_check });
}

static void check_token(struct s3_call *call)
{
	enum s3_token_outcome outcome =
		s3_has_token(call) ? s3_read_token_reply(call) : S3_TOKEN_OK;

	if (outcome == S3_TOKEN_UNCONFIRMED)
		confirm(call);
	else
		read_answer(call, outcome);
}

/*
 * The provider has answered a request for new credentials. If they were renewed, the old ones
 * explain the refusal, so it does not count as a failure of RDMA. But if the attempt had an RDMA
 * token, the server may still access the buffer, so @exposed is set.
 */
static void keys_ready(struct aws_waiter *waiter, bool renewed)
{
	struct s3_call *call = container_of(waiter, struct s3_call, waiter);
	struct store_req *req = call->req;

	if (!renewed) {
		check_token(call);
		return;
	}
	req->reply.exposed |= s3_has_token(call);
	req->reply.result = err_set(&req->reply.err, -EACCES, "HTTP %ld with outdated keys",
				    call->http.reply.status);
	retry_now(call);
}

static void attempt_done(struct http_call *http)
{
	struct s3_call *call = container_of(http, struct s3_call, http);
	struct s3 *s3 = call->s3;

	s3_account_attempt(call);
	if (!s3->connected && http_succeeded(&http->reply))
		s3->gives_request_ids = fields_get(&http->reply.headers, "x-amz-request-id");
	/*
	 * The request was never sent, and another server is up. So allow a retry, even if the error
	 * is permanent for this server.
	 */
	if (s3_server_report(call->attempt.server, http, call->choice.server) && !http->reply.sent)
		http->reply.permanent = http->reply.error == -ECANCELED;
	if (s3_should_renew_keys(call))
		aws_provider_renew(s3->provider, &call->waiter);
	else
		check_token(call);
}

static enum http_class class_of(const struct store_req *req)
{
	if (req->op == STORE_HEAD || req->op == STORE_LIST)
		return HTTP_CLASS_NAMES;
	return req->op == STORE_GET ? HTTP_CLASS_READS : HTTP_CLASS_WRITES;
}

static void build_and_submit(struct s3_call *call)
{
	struct store_reply *reply = &call->req->reply;
	int ret = s3_build_request(call);

	if (ret) {
		reply->result = err_set(&reply->err, ret, "cannot build the request");
		finish(call);
		return;
	}
	s3_set_attempt_timeouts(call, call->http.not_before);
	call->http.has_token = s3_has_token(call);
	call->http.ignore_throttling = call->attempts > THROTTLE_COUNTED_ATTEMPTS;
	s3_stats_attempt(call);
	http_submit(call->s3->http, &call->http);
}

static void digest_and_submit(struct work *work)
{
	struct s3_call *call = container_of(work, struct s3_call, digest);

	call->req->reply.result = s3_take_md5(call);
	call->http.not_before = MAX(call->http.not_before, clock_now());
	if (call->req->reply.result)
		finish(call);
	else
		build_and_submit(call);
}

static void send_attempt(struct s3_call *call, int64_t start)
{
	struct store_req *req = call->req;
	struct s3 *s3 = call->s3;
	bool wants_token =
		!(call->fallbacks & S3_FALLBACK_NO_TOKEN) && s3_token_eligible(&s3->dialect, req);

	call->attempts++;
	call->choice.token = wants_token ? req : NULL;
	call->attempt.server = s3_pool_pick(&s3->pool, &call->choice);
	if (wants_token && s3_tokens_admit(&call->attempt.server->tokens, req))
		call->attempt.token = S3_TOKEN_SENT;
	call->http.not_before = start;
	if (*call->md5 || !s3_wants_md5(call))
		build_and_submit(call);
	else if (req->data.len <= QUICK_CHECKSUM_MAX && !s3_sends_file(req))
		digest_and_submit(&call->digest);
	else
		workq_add(s3->verifiers, &call->digest);
}

static void precheck_done(struct store_req *head)
{
	struct s3_call *call = container_of(head, struct s3_call, head);
	int64_t now = clock_now();

	call->req->reply.result = s3_read_precheck(call, &head->reply);
	call->req->reply.expired = head->reply.expired;
	store_req_fini(head);
	if (call->req->reply.result)
		finish(call);
	else
		send_attempt(call, now);
}

/*
 * Where a HEAD checks the write's condition, it is the HEAD that waits for a slot under the
 * concurrency limit. The write then skips the queue, to keep the gap between the two short. So
 * does a batch of deletes, which its caller has just checked, and a request on a lease, which must
 * not lapse behind a queue of uploads.
 */
static void start_attempt(struct s3_call *call, int64_t start)
{
	call->http.urgent = s3_enforces_by_head(call) || call->req->op == STORE_DELETE_MANY ||
			    key_is_lease(call->req->key);
	if (!s3_needs_precheck(call)) {
		send_attempt(call, start);
		return;
	}
	call->head = (struct store_req){ .op = STORE_HEAD,
					 .key = call->req->key,
					 .timeout = MAX(MIN(call->time.deadline - start,
							    call->time.timeout),
							s3_grace_time(call->s3)),
					 .done = precheck_done };
	s3_start(call->s3, &call->head,
		 (struct s3_call_options){ .not_before = start, .role = S3_ROLE_WRITE_STEP });
}

/*
 * Compute the checksum of the data to send. The checksum also guards against a server that ignores
 * the RDMA token: it sees an empty body, finds a mismatch, and refuses the upload. That guard fails
 * if the data happens to have the same checksum as an empty body, so such data goes by HTTP.
 */
static int take_checksum(struct s3_call *call)
{
	enum checksum_kind kind = s3_checksum(call->s3);
	char of_nothing[CHECKSUM_TEXT_SIZE];
	int ret;

	if (kind == CHECKSUM_NONE)
		return 0;
	ret = s3_checksum_data(kind, call->req, call->checksum);
	if (ret)
		return ret;
	ret = checksum_text(kind, "", 0, of_nothing);
	if (!ret && strcmp(call->checksum, of_nothing) == 0)
		call->fallbacks |= S3_FALLBACK_NO_TOKEN;
	return ret ? err_nomem(&call->req->reply.err) : 0;
}

/* Do what is needed once, before the first attempt. The reply's message explains a failure. */
static int prepare(struct s3_call *call)
{
	struct store_req *req = call->req;

	if (req->op == STORE_RENAME)
		return s3_prepare_rename(call);
	if (req->op == STORE_UPLOAD_COPY)
		return s3_check_part_copy(call);
	if (req->op == STORE_DELETE_MANY)
		return s3_check_delete_many(call);
	return s3_sends_data(req) ? take_checksum(call) : 0;
}

static struct s3_call *create_call(struct s3 *s3, struct store_req *req,
				   const struct s3_call_options *options)
{
	struct s3_call *call = calloc(1, sizeof(*call));
	bool mounting = !s3->connected;

	if (!call)
		return NULL;
	call->s3 = s3;
	call->req = req;
	call->role = options->role;
	call->in_health_check = options->in_health_check;
	call->tags_and_grants = options->tags_and_grants;
	call->precondition = options->precondition;
	call->choice.server = options->server;
	if (req->route == STORE_ROUTE_HTTP || !req->data.addr)
		call->fallbacks = S3_FALLBACK_NO_TOKEN;
	if (req->route == STORE_ROUTE_PROBE || options->in_health_check || req->few_retries ||
	    mounting)
		call->retry_limit = S3_FEW_ATTEMPTS;
	call->http.traffic_class =
		options->role == S3_ROLE_WRITE_STEP ? HTTP_CLASS_WRITES : class_of(req);
	call->http.done = attempt_done;
	s3_guard_write(call);
	call->digest.run = digest_and_submit;
	call->verify.run = verify;
	call->waiter.ready = keys_ready;
	return call;
}

void s3_start(struct s3 *s3, struct store_req *req, struct s3_call_options options)
{
	struct s3_call *call = create_call(s3, req, &options);
	int64_t now;

	req->reply.result = call ? prepare(call) : err_nomem(&req->reply.err);
	if (req->reply.result) {
		free(call);
		req->done(req);
		return;
	}
	now = MAX(clock_now(), options.not_before);
	s3_set_deadline(call, now);
	start_attempt(call, now);
}
