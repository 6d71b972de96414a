/*
 * health.h: what the fate of past tokens says about the next, for one operation on one endpoint.
 *
 * Failures in a row begin a rest. If all were refusals, of sizes that have never worked, then the
 * server has a limit, and only what is above that rests. Now and then a request is let through
 * all the same, and its success ends the rest.
 *
 * No locking, no clock and no I/O.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/util.h"

#define TOKEN_SIZE_LIMIT_MIN MIB /* no server is taken to have a limit below this */
#define TOKEN_BACKOFF_FIRST (2 * SEC)
#define TOKEN_BACKOFF_MAX (128 * SEC)
#define TOKEN_BACKOFF_FAILURES 3

struct token_backoff { /* zeroed, all is well */
	size_t largest_ok;

	unsigned failures; /* in a row */
	size_t smallest_failed;
	bool unexplained; /* one of them cannot be put down to its size */

	bool active;
	size_t limit; /* while resting: what may still go, or 0 */
	int64_t next_try, pause;
};

/* Whether a transfer of @len bytes gets a token. If it does as a trial, the next has to wait. */
bool token_backoff_admit(struct token_backoff *backoff, size_t len, int64_t now);

/* The largest that would be admitted at @now; SIZE_MAX if any would. */
size_t token_backoff_limit(const struct token_backoff *backoff, int64_t now);

/* HTTP has failed too, so the fabric may not be to blame: its rest is to be a short one. */
void token_backoff_shorten(struct token_backoff *backoff, int64_t now);

/* Return: whether this ends a rest. */
bool token_backoff_succeed(struct token_backoff *backoff, size_t len);

/* @refused: the server itself said no. Return: whether this begins a rest, or lowers its limit. */
bool token_backoff_fail(struct token_backoff *backoff, size_t len, bool refused, int64_t now);
