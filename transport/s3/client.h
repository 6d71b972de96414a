/* client.h: what the parts of the S3 client share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/workq.h"
#include "http/http.h"
#include "transport/s3.h"

#define S3_META_PREFIX "x-amz-meta-"

/* Whether, and for what, this endpoint gets tokens. */
struct s3_tokens {
	struct fabric *fabric; /* changes only while no request is under way */

	pthread_mutex_t lock; /* a leaf; guards the rest */
	bool proved[STORE_OPS];
	unsigned failures; /* in a row */
	int64_t rest_until;
	struct err reason;
};

struct s3 {
	struct store store;
	struct s3_config config;
	char *origin; /* scheme://host */
	const char *host;
	struct http_engine *http;
	struct workq *verifiers; /* keeps checksums off the I/O threads */
	struct s3_tokens tokens;

	bool connected; /* the first request has been answered, and gave us these: */
	union net_addr local, peer;

	_Atomic uint64_t rdma_get_bytes, rdma_put_bytes, http_get_bytes, http_put_bytes;
	_Atomic uint64_t requests[STORE_OPS], retries, token_failures;
};

/* One store request, through all its attempts. */
struct s3_call {
	struct s3 *s3;
	struct store_req *req;
	int64_t timeout, deadline;
	int64_t allowance; /* how much time spent moving data may yet be added to the deadline */
	unsigned attempts;
	char checksum[CHECKSUM_TEXT_SIZE]; /* of the data to send, or empty */
	bool may_use_token;

	/* The present attempt. */
	bool with_token;     /* it carries a token */
	bool moved_by_token; /* and the server says that it used it */
	struct strbuf url, xml;
	struct fields headers;
	struct http_call http;
	struct work verify;
};

/* What an attempt comes to. The reply's result and message are set either way. */
enum s3_verdict {
	S3_FINAL,
	S3_RETRY
};

static inline bool s3_sends_data(const struct store_req *req)
{
	return req->op == STORE_PUT || req->op == STORE_UPLOAD_PART;
}

static inline bool s3_gets_whole(const struct store_req *req)
{
	return req->op == STORE_GET && req->data.len == req->size;
}

/* call.c: the attempts of a request. */
void s3_submit(struct store *store, struct store_req *req);

/* request.c: fill in and sign @call->http for the next attempt. */
int s3_build_request(struct s3_call *call);

/* reply.c: check the answer against what was asked, and fill in the store reply. */
enum s3_verdict s3_read_reply(struct s3_call *call);
int s3_copy_etag(const char *text, char out[STORE_ETAG_SIZE]);

/* The checksum that came with a whole object, if there is one that we can verify. */
enum checksum_kind s3_reply_checksum(const struct s3_call *call);
enum s3_verdict s3_verify_reply(struct s3_call *call);

/* errors.c: the same for an answer that is no success, or that holds an <Error>. */
enum s3_verdict s3_read_error(struct s3_call *call);

/* listing.c: return -EBADMSG for anything but a whole and sensible page under @prefix. */
int s3_parse_listing(const char *xml, size_t len, const char *prefix, struct store_page *page);

/* tokens.c */
void s3_tokens_init(struct s3_tokens *tokens);
void s3_tokens_fini(struct s3_tokens *tokens);
bool s3_tokens_usable(struct s3_tokens *tokens, const struct store_req *req);
void s3_tokens_give_up(struct s3_tokens *tokens, const char *why);
void s3_tokens_status(struct s3_tokens *tokens, struct s3_status *out);

/* Return: whether the token spoilt this attempt, in which case the reply's message says how. */
bool s3_tokens_judge(struct s3_call *call);
