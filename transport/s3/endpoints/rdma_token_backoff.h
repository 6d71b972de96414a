/*
 * rdma_token_backoff.h: stops using RDMA tokens for a while when they keep failing. Each operation
 * on each server has its own struct token_backoff.
 *
 * Several failures in a row start a backoff, during which transfers go by HTTP. If the server
 * refused all the failed transfers, and they were larger than any that has worked, the server is
 * assumed to have a size limit. Then only transfers above that limit go by HTTP. At growing
 * intervals one trial transfer gets a token all the same, and its success ends the backoff.
 *
 * No locking, no clock and no I/O.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/util.h"

/* The refusal of a transfer of up to this size is never blamed on a size limit. */
#define TOKEN_SIZE_LIMIT_MIN MIB
#define TOKEN_BACKOFF_FIRST (2 * SEC)
#define TOKEN_BACKOFF_MAX (128 * SEC)
#define TOKEN_BACKOFF_FAILURES 3

struct token_backoff { /* starts zeroed */
	size_t largest_ok;

	/* The current run of failures. */
	unsigned failures;
	size_t smallest_failed;
	bool unexplained; /* a size limit cannot explain all of these failures */

	/* The backoff itself. */
	bool active;
	size_t limit; /* transfers up to this size still get tokens */
	int64_t next_try, pause;
};

/*
 * Whether a transfer of @len bytes gets a token. During a backoff, an occasional transfer is
 * admitted as a trial, which postpones the next trial.
 */
bool token_backoff_admit(struct token_backoff *backoff, size_t len, int64_t now);

/* The largest transfer that would be admitted at @now, or SIZE_MAX if there is no limit. */
size_t token_backoff_limit(const struct token_backoff *backoff, int64_t now);

/*
 * Make the next trial transfer happen sooner. Call this when HTTP has failed too, since the fabric
 * may then not be to blame for the backoff.
 */
void token_backoff_shorten(struct token_backoff *backoff, int64_t now);

/* Record a success. Return: whether it ends a backoff. */
bool token_backoff_succeed(struct token_backoff *backoff, size_t len);

/*
 * Record a failure. @refused means that the server itself said no. Return: whether this starts a
 * backoff or lowers its limit.
 */
bool token_backoff_fail(struct token_backoff *backoff, size_t len, bool refused, int64_t now);
