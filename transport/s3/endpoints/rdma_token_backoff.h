/*
 * rdma_token_backoff.h: stops using RDMA tokens for a while when they keep failing. There is one of
 * these for each operation on each server.
 *
 * Several failures in a row start a backoff, during which transfers go by HTTP. If the server
 * refused each of them, and they were larger than any that has worked, it is taken to have a size
 * limit, and only larger transfers are held back. At growing intervals one trial transfer gets a
 * token all the same, and its success ends the backoff.
 *
 * No locking, no clock and no I/O.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/util.h"

#define TOKEN_SIZE_LIMIT_MIN MIB /* refusals of up to this size are never put down to a limit */
#define TOKEN_BACKOFF_FIRST (2 * SEC)
#define TOKEN_BACKOFF_MAX (128 * SEC)
#define TOKEN_BACKOFF_FAILURES 3

struct token_backoff { /* starts zeroed */
	size_t largest_ok;

	/* The current run of failures. */
	unsigned failures;
	size_t smallest_failed;
	bool unexplained; /* at least one of them cannot be explained by its size */

	/* The backoff itself. */
	bool active;
	size_t limit; /* transfers up to this size still get tokens */
	int64_t next_try, pause;
};

/*
 * Whether a transfer of @len bytes gets a token. Admitting a trial transfer postpones the next one.
 */
bool token_backoff_admit(struct token_backoff *backoff, size_t len, int64_t now);

/* The largest transfer that would be admitted at @now, or SIZE_MAX if there is no limit. */
size_t token_backoff_limit(const struct token_backoff *backoff, int64_t now);

/* Bring the next trial forward. HTTP has failed too, so the fabric may not be to blame. */
void token_backoff_shorten(struct token_backoff *backoff, int64_t now);

/* Record a success. Return: whether it ends a backoff. */
bool token_backoff_succeed(struct token_backoff *backoff, size_t len);

/*
 * Record a failure. @refused means that the server itself said no. Return: whether this starts a
 * backoff or lowers its limit.
 */
bool token_backoff_fail(struct token_backoff *backoff, size_t len, bool refused, int64_t now);
