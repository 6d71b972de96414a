/*
 * lane.h: how many requests of one kind may be under way.
 *
 * Throttling halves the number. It then grows by one for each round of replies, and doubles with
 * each second in which nothing is throttled, so that stuck requests cannot keep others out.
 *
 * No locking, no clock and no I/O.
 */
#pragma once

#include "base/clock.h"

#define CONCURRENCY_MIN 2u
#define CONCURRENCY_MAX 256u

struct concurrency_limit { /* zeroed, it has its full width */
	unsigned running;
	unsigned lowered;  /* the width at @lowered_at, and what replies have added; or 0 */
	unsigned accepted; /* replies in this round */
	int64_t lowered_at;
};

unsigned concurrency_limit_get(const struct concurrency_limit *limit, int64_t now);

/* For a request that still counts as running. */
void concurrency_limit_throttled(struct concurrency_limit *limit, int64_t sent_at, int64_t now);
void concurrency_limit_accepted(struct concurrency_limit *limit);
