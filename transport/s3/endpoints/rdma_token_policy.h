/*
 * rdma_token_policy.h: decides which transfers to one server get an RDMA token.
 *
 * An operation (GET, PUT or UploadPart) gets tokens once it is proved, which means that a probe has
 * seen it work by RDMA. Repeated failures suspend its tokens for a while: see rdma_token_backoff.h.
 * A server that has corrupted data gets no more tokens at all.
 *
 * Threading: any thread. The lock is a leaf.
 */
#pragma once

#include "base/lock.h"
#include "rdma_token_backoff.h"
#include "transport/s3.h"

/* How the client uses RDMA. It is the same for all servers, and fixed once the fabric is chosen. */
struct s3_rdma_dialect {
	struct fabric *fabric;
	const char *header; /* the header that carries the token; NULL if there are no tokens */
	/*
	 * The user has overridden the name of the fabric's token header. A server that needs that
	 * may also reply to tokens in a different way.
	 */
	bool custom_header;
	enum checksum_kind checksum;
	struct err why_none;
};

/* What the probes of one server have shown. */
struct s3_token_proof {
	unsigned count; /* how many operations have worked by RDMA */
	bool proved[STORE_OPS];
	struct err why_not[STORE_OPS];
};

LOCK_CLASS(s3_token_lock);

struct s3_token_policy {
	const struct s3_rdma_dialect *dialect;
	const char *label; /* starts each line in the log */

	struct s3_token_lock lock; /* guards the fields below */
	struct s3_token_proof proof GUARDED_BY(s3_token_lock);
	struct token_backoff backoff[STORE_OPS] GUARDED_BY(s3_token_lock);
	struct err last_failure[STORE_OPS] GUARDED_BY(s3_token_lock);
	/*
	 * Some operation has stopped using tokens for transfers of every size, and no token has
	 * worked since. The status then shows HTTP as the transport.
	 */
	bool idle GUARDED_BY(s3_token_lock);
	bool off GUARDED_BY(s3_token_lock);	    /* tokens are disabled for good */
	struct err cause GUARDED_BY(s3_token_lock); /* why tokens are disabled */
};

/* No operation gets tokens at first. @dialect and @label must outlive @tokens. */
void s3_tokens_init(struct s3_token_policy *tokens, const struct s3_rdma_dialect *dialect,
		    const char *label);
void s3_tokens_fini(struct s3_token_policy *tokens);

/*
 * Replace the probe results with @proof, and end all backoffs. If @proof is NULL, no operation gets
 * tokens. This does not undo s3_tokens_disable().
 */
void s3_tokens_reset(struct s3_token_policy *tokens, const struct s3_token_proof *proof);

/* Whether the size and memory of @req allow a token, whatever the server. */
bool s3_token_eligible(const struct s3_rdma_dialect *dialect, const struct store_req *req);

/* Whether @req, which has passed s3_token_eligible(), gets a token for this server now. */
bool s3_tokens_admit(struct s3_token_policy *tokens, const struct store_req *req);
/* The largest transfer of this operation that would get a token now, or 0. */
size_t s3_tokens_limit(struct s3_token_policy *tokens, enum store_op op);
void s3_tokens_status(struct s3_token_policy *tokens, struct s3_token_status *out);

/*
 * Record the success or failure of a transfer by RDMA. For a failure, @req->reply.err must hold the
 * reason, and @refused means that the server itself said no.
 */
void s3_tokens_succeed(struct s3_token_policy *tokens, const struct store_req *req);
void s3_tokens_fail(struct s3_token_policy *tokens, const struct store_req *req, bool refused);
/* Record that @op has failed by HTTP too. The fabric may not be to blame, so retry it sooner. */
void s3_tokens_shorten_backoff(struct s3_token_policy *tokens, enum store_op op);
/* Never send this server a token again, other than in probes. */
void s3_tokens_disable(struct s3_token_policy *tokens, const char *why);
