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

#define HEALTH_LIMIT_MIN MIB /* no server is taken to have a limit below this */
#define HEALTH_REST_FIRST (2 * SEC)
#define HEALTH_REST_MAX (128 * SEC)
#define HEALTH_FAILURES 3

struct health { /* zeroed, all is well */
	size_t largest_ok;

	unsigned failures; /* in a row */
	size_t smallest_failed;
	bool unexplained; /* one of them cannot be put down to its size */

	bool resting;
	size_t limit; /* while resting: what may still go, or 0 */
	int64_t next_trial, pause;
};

/* Whether a transfer of @len bytes gets a token. If it does as a trial, the next has to wait. */
bool health_admit(struct health *health, size_t len, int64_t now);

/* The largest that would be admitted at @now; SIZE_MAX if any would. */
size_t health_limit(const struct health *health, int64_t now);

/* HTTP has failed too, so the fabric may not be to blame: its rest is to be a short one. */
void health_excuse(struct health *health, int64_t now);

/* Return: whether this ends a rest. */
bool health_succeed(struct health *health, size_t len);

/* @refused: the server itself said no. Return: whether this begins a rest, or lowers its limit. */
bool health_fail(struct health *health, size_t len, bool refused, int64_t now);
