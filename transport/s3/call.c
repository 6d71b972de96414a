/* The life of a request: attempts, the waits between them, and its deadline. */
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "client.h"

#define BACKOFF_FIRST (25 * MSEC)
#define BACKOFF_MAX (2 * SEC)

/* What an attempt gets that starts at the deadline, so that the store's error is the one told. */
#define LAST_CHANCE (500 * MSEC)

/* A transfer that keeps up this many bytes a second is never cut off by the deadline. */
#define SLOWEST_LINK (32 * KIB)

/* Likewise for a store that joins the parts of an upload, of which we see nothing. */
#define SLOWEST_JOIN (32 * MIB)

/* And for one that copies, with many others at once. */
#define SLOWEST_COPY (4 * MIB)

enum {
	STALLS_PER_TIMEOUT = 3, /* so that a stalled attempt leaves time for another */
	FEW_ATTEMPTS = 4,	/* while somebody waits for the mount */
};

static void attempt(struct s3_call *call, int64_t start);

static void forget_attempt(struct s3_call *call)
{
	http_call_reset(&call->http);
	fields_free(&call->headers);
	strbuf_free(&call->xml);
	strbuf_free(&call->url);
}

static void count_payload(struct s3_call *call)
{
	const struct store_req *req = call->req;
	struct s3 *s3 = call->s3;

	if (req->op == STORE_GET)
		*(call->moved_by_token ? &s3->rdma_get_bytes : &s3->http_get_bytes) +=
			req->data.len;
	else if (s3_sends_data(req))
		*(call->moved_by_token ? &s3->rdma_put_bytes : &s3->http_put_bytes) +=
			req->data.len;
}

static void finish(struct s3_call *call)
{
	struct store_req *req = call->req;
	const char *version = fields_get(&call->http.reply.headers, "x-amz-version-id");

	if (!req->reply.result && !call->trial)
		count_payload(call);
	if (version) {
		req->reply.version = strdup(version);
		call->s3->versioned = true;
	}
	forget_attempt(call);
	free(call);
	req->done(req);
}

/* Exponential, and jittered over its upper half. */
static int64_t backoff(unsigned attempts)
{
	int64_t half = MIN(BACKOFF_FIRST << MIN(attempts - 1, 16), BACKOFF_MAX) / 2;
	uint32_t jitter;

	random_bytes(&jitter, sizeof(jitter));
	return half + jitter % half;
}

/* Short of a whole answer that refuses it, a request that has left may yet be carried out. */
static bool may_have_worked(const struct http_reply *http)
{
	return http->sent && (http->error || (http->status / 100 != 3 && http->status / 100 != 4));
}

static void retry(struct s3_call *call, int64_t start)
{
	struct store_req *req = call->req;
	bool exposed = req->reply.exposed;
	bool repeated = req->reply.repeated || may_have_worked(&call->http.reply);

	log_debug("%s \"%s\": %s; trying again", store_op_name(req->op), req->key,
		  req->reply.err.msg);
	call->s3->retries += !call->trial;
	store_req_fini(req);
	req->reply.exposed = exposed;
	req->reply.repeated = repeated;
	forget_attempt(call);
	attempt(call, start);
}

static void try_later(struct s3_call *call)
{
	int64_t start = clock_now() + backoff(call->attempts);
	bool hurried = call->req->route == STORE_ROUTE_PROBE || !call->s3->connected;

	if (start < call->deadline && !(hurried && call->attempts == FEW_ATTEMPTS))
		retry(call, start);
	else
		finish(call);
}

/* A spoilt token costs one attempt, even at the deadline: RDMA must never cost data. */
static void fall_back(struct s3_call *call)
{
	struct store_req *req = call->req;
	int64_t now = clock_now();

	if (req->route == STORE_ROUTE_PROBE && req->reply.result == -EIO) {
		try_later(call); /* the server may just be busy */
	} else if (req->route == STORE_ROUTE_PROBE) {
		finish(call);
	} else if (req->op == STORE_GET) {
		req->reply.result = -EAGAIN;
		finish(call);
	} else {
		call->may_use_token = false;
		call->deadline = MAX(call->deadline, now + call->timeout / STALLS_PER_TIMEOUT);
		retry(call, now);
	}
}

static void settle(struct s3_call *call, enum s3_verdict verdict)
{
	if (call->moved_by_token && s3_judge_outcome(call, verdict) == S3_TOKEN_SPOILT)
		fall_back(call);
	else if (verdict == S3_RETRY)
		try_later(call);
	else if (s3_guard_reconsider(call))
		retry(call, clock_now());
	else
		finish(call);
}

static void verify(struct work *work)
{
	struct s3_call *call = container_of(work, struct s3_call, verify);

	settle(call, s3_verify_reply(call));
}

static void read_answer(struct s3_call *call, enum s3_token_fate fate)
{
	enum s3_verdict verdict;

	if (fate == S3_TOKEN_SPOILT) {
		fall_back(call);
		return;
	}
	verdict = s3_read_reply(call);
	if (!call->req->reply.result && s3_reply_checksum(call))
		workq_add(call->s3->verifiers, &call->verify);
	else
		settle(call, verdict);
}

static void confirmation_done(struct store_req *head)
{
	struct s3_call *call = container_of(head, struct s3_call, head);
	enum s3_token_fate fate = s3_judge_confirmation(call, &head->reply);

	store_req_fini(head);
	read_answer(call, fate);
}

static void confirm(struct s3_call *call)
{
	call->head = (struct store_req){ .op = STORE_HEAD,
					 .key = call->req->key,
					 .timeout = call->timeout / STALLS_PER_TIMEOUT,
					 .done = confirmation_done };
	s3_submit(&call->s3->store, &call->head);
}

static void attempt_done(struct http_call *http)
{
	struct s3_call *call = container_of(http, struct s3_call, http);
	struct s3 *s3 = call->s3;
	int64_t credit = MIN(http->reply.moving_for, call->allowance);
	enum s3_token_fate fate = call->with_token ? s3_judge_token(call) : S3_TOKEN_DONE;

	call->deadline += credit;
	call->allowance -= credit;
	if (!s3->connected) {
		s3->local = http->reply.local;
		s3->peer = http->reply.peer;
	}
	if (fate == S3_TOKEN_UNCONFIRMED)
		confirm(call);
	else
		read_answer(call, fate);
}

/* Whether a silent attempt is better waited for than repeated. */
static bool must_be_patient(const struct s3_call *call)
{
	const struct store_req *req = call->req;

	/* One that was overtaken by its repeat could land on the file's successor. */
	return req->op == STORE_DELETE || req->op == STORE_COPY || req->op == STORE_UPLOAD_FINISH ||
	       req->route == STORE_ROUTE_PROBE || !call->s3->connected;
}

/* How long the store may need for work in which no byte comes our way. */
static int64_t unseen_work(const struct store_req *req)
{
	if (s3_copies(req))
		return (int64_t)((req->op == STORE_COPY ? req->size : req->data.len) /
				 SLOWEST_COPY) *
		       SEC;
	return req->op == STORE_UPLOAD_FINISH ? (int64_t)(req->size / SLOWEST_JOIN) * SEC : 0;
}

static void set_deadlines(struct s3_call *call, int64_t start)
{
	int64_t end = MAX(call->deadline, start + LAST_CHANCE), left = end - start;
	int64_t stall = call->timeout / STALLS_PER_TIMEOUT + unseen_work(call->req);

	call->http.not_before = start;
	call->http.deadline = end + call->allowance;
	call->http.patience = must_be_patient(call) ? left : MIN(left, stall);
}

static void send_attempt(struct s3_call *call, int64_t start)
{
	struct store_req *req = call->req;
	struct s3 *s3 = call->s3;
	int ret;

	call->attempts++;
	call->moved_by_token = call->moved_range = call->bad_checksum = false;
	call->with_token = call->may_use_token && s3_tokens_admit(&s3->tokens, req);
	ret = s3_build_request(call);
	if (ret) {
		req->reply.result = err_set(&req->reply.err, ret, "cannot build the request");
		finish(call);
		return;
	}
	set_deadlines(call, start);
	++*(call->trial ? &s3->trial_requests : &s3->requests[req->op]);
	http_submit(s3->http, &call->http);
}

static void look_done(struct store_req *head)
{
	struct s3_call *call = container_of(head, struct s3_call, head);
	int64_t now = clock_now();

	call->req->reply.result = s3_guard_judge_look(call, &head->reply);
	store_req_fini(head);
	if (call->req->reply.result)
		finish(call);
	else
		send_attempt(call, now);
}

static void attempt(struct s3_call *call, int64_t start)
{
	if (!s3_guard_must_look(call)) {
		send_attempt(call, start);
		return;
	}
	call->head = (struct store_req){ .op = STORE_HEAD,
					 .key = call->req->key,
					 .timeout = MAX(MIN(call->deadline - start, call->timeout),
							call->timeout / STALLS_PER_TIMEOUT),
					 .done = look_done };
	s3_start(call->s3, &call->head, (struct s3_manner){ .not_before = start });
}

/*
 * The checksum is also what makes a server that ignores a token refuse the empty body.
 * It cannot do that if it is the checksum of nothing.
 */
static int take_checksum(struct s3_call *call)
{
	enum checksum_kind kind = s3_checksum(call->s3);
	const struct fabric_window *data = &call->req->data;
	char of_nothing[CHECKSUM_TEXT_SIZE];
	int ret;

	if (kind == CHECKSUM_NONE)
		return 0;
	if (s3_sends_file(call->req))
		return s3_checksum_file(kind, call->req, call->checksum);
	ret = checksum_text(kind, data->addr, data->len, call->checksum);
	if (!ret)
		ret = checksum_text(kind, "", 0, of_nothing);
	if (!ret && strcmp(call->checksum, of_nothing) == 0)
		call->may_use_token = false;
	return ret ? err_nomem(&call->req->reply.err) : 0;
}

/* What comes before the first attempt. A failure is explained in the reply. */
static int prepare(struct s3_call *call)
{
	struct store_req *req = call->req;

	if (req->op == STORE_UPLOAD_COPY)
		return s3_admit_copy(call);
	if (!call->trial)
		s3_guard_prepare(call);
	return s3_sends_data(req) ? take_checksum(call) : 0;
}

void s3_start(struct s3 *s3, struct store_req *req, struct s3_manner manner)
{
	struct s3_call *call = calloc(1, sizeof(*call));
	int64_t now;

	if (call) {
		call->s3 = s3;
		call->req = req;
		call->trial = manner.trial;
		call->form = manner.form;
		call->may_use_token = req->route != STORE_ROUTE_HTTP && req->data.addr;
		call->http.done = attempt_done;
		call->verify.run = verify;
	}
	req->reply.result = call ? prepare(call) : err_nomem(&req->reply.err);
	if (req->reply.result) {
		free(call);
		req->done(req);
		return;
	}
	now = MAX(clock_now(), manner.not_before);
	call->timeout = req->timeout ? req->timeout : s3->config.timeout;
	call->deadline = now + call->timeout + unseen_work(req);
	if (req->op != STORE_UPLOAD_COPY)
		call->allowance = (int64_t)(req->data.len / SLOWEST_LINK) * SEC;
	attempt(call, now);
}

void s3_submit(struct store *store, struct store_req *req)
{
	s3_start(container_of(store, struct s3, store), req, (struct s3_manner){ 0 });
}
