/*
 * tokens.h: whether, and for what, one endpoint gets tokens.
 *
 * Threading: init, adopt and fini while no request is under way. The rest from any thread.
 *            The lock is a leaf.
 */
#pragma once

#include <pthread.h>

#include "health.h"
#include "transport/s3.h"

/* A fabric, and what its probes have shown. */
struct s3_proof {
	struct fabric *fabric;
	const char *header; /* that carries the token */
	bool foreign;	    /* it is not the fabric's own, so the replies may not be either */
	enum checksum_kind checksum;
	bool proved[STORE_OPS];
	struct err why_not[STORE_OPS];
};

struct s3_tokens {
	struct s3_proof proof;

	pthread_mutex_t lock; /* guards the rest */
	struct health health[STORE_OPS];
	struct err last_failure[STORE_OPS];
	bool idle;	  /* an operation has come to rest, and no token has worked since */
	bool off;	  /* for good, */
	struct err cause; /* and why */
};

void s3_tokens_init(struct s3_tokens *tokens, enum checksum_kind checksum);
void s3_tokens_fini(struct s3_tokens *tokens); /* closes the fabric */

/* Start afresh with @proof. The fabric of the one before is the caller's to close. */
void s3_tokens_adopt(struct s3_tokens *tokens, const struct s3_proof *proof);

bool s3_tokens_admit(struct s3_tokens *tokens, const struct store_req *req);
size_t s3_tokens_limit(struct s3_tokens *tokens, enum store_op op);
void s3_tokens_status(struct s3_tokens *tokens, struct s3_status *out);

/* How a token has fared. The reply's message explains a failure. */
void s3_tokens_succeed(struct s3_tokens *tokens, const struct store_req *req);
void s3_tokens_fail(struct s3_tokens *tokens, const struct store_req *req, bool refused);
void s3_tokens_excuse(struct s3_tokens *tokens, enum store_op op); /* it failed without one too */
void s3_tokens_give_up(struct s3_tokens *tokens, const char *why);
