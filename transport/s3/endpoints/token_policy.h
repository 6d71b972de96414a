/*
 * tokens.h: whether, and for what, one server gets tokens.
 *
 * Threading: any thread. The lock is a leaf.
 */
#pragma once

#include "base/lock.h"
#include "token_backoff.h"
#include "transport/s3.h"

/* How tokens are spoken. It is the same for all servers, and fixed once the fabric is chosen. */
struct s3_rdma_dialect {
	struct fabric *fabric;
	const char *header; /* that carries the token; NULL if there are none */
	bool custom_header; /* it is not the fabric's own, so the replies may not be either */
	enum checksum_kind checksum;
	struct err why_none;
};

/* What the probes of one server have shown. */
struct s3_token_proof {
	unsigned count; /* of the operations that are proved */
	bool proved[STORE_OPS];
	struct err why_not[STORE_OPS];
};

LOCK_CLASS(s3_token_lock);

struct s3_token_policy {
	const struct s3_rdma_dialect *dialect;
	const char *label; /* starts each line in the log */

	struct s3_token_lock lock; /* guards the rest */
	struct s3_token_proof proof GUARDED_BY(s3_token_lock);
	struct token_backoff backoff[STORE_OPS] GUARDED_BY(s3_token_lock);
	struct err last_failure[STORE_OPS] GUARDED_BY(s3_token_lock);
	bool idle GUARDED_BY(
		s3_token_lock); /* an operation has come to rest, and no token has worked since */
	bool off GUARDED_BY(s3_token_lock);	    /* for good, */
	struct err cause GUARDED_BY(s3_token_lock); /* and why */
};

/* Nothing is proved at first. @dialect and @label are borrowed. */
void s3_tokens_init(struct s3_token_policy *tokens, const struct s3_rdma_dialect *dialect,
		    const char *label);
void s3_tokens_fini(struct s3_token_policy *tokens);

/* Start afresh with @proof, or with none if it is NULL. A server that was given up stays so. */
void s3_tokens_reset(struct s3_token_policy *tokens, const struct s3_token_proof *proof);

/* Whether @req could have a token, if a server were fit for one. */
bool s3_token_eligible(const struct s3_rdma_dialect *dialect, const struct store_req *req);

bool s3_tokens_admit(struct s3_token_policy *tokens, const struct store_req *req); /* if it suits */
size_t s3_tokens_limit(struct s3_token_policy *tokens, enum store_op op);
void s3_tokens_status(struct s3_token_policy *tokens, struct s3_token_status *out);

/* How a token has fared. The reply's message explains a failure. */
void s3_tokens_succeed(struct s3_token_policy *tokens, const struct store_req *req);
void s3_tokens_fail(struct s3_token_policy *tokens, const struct store_req *req, bool refused);
void s3_tokens_shorten_backoff(struct s3_token_policy *tokens,
			       enum store_op op); /* it failed without one too */
void s3_tokens_disable(struct s3_token_policy *tokens, const char *why);
