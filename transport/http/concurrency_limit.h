/*
 * concurrency_limit.h: the limit on how many requests of one traffic class may be in flight. The
 * limit adapts when the store throttles us.
 *
 * Throttling halves the limit. The limit then grows by one after each round, which is as many
 * accepted requests as the limit itself. It also doubles for each second without throttling, so
 * that stuck requests, which complete no round, cannot keep others out.
 *
 * No locking, no clock and no I/O.
 */
#pragma once

#include "base/clock.h"

#define CONCURRENCY_MIN 2u

struct concurrency_limit { /* to initialize it, zero it and set @max */
	unsigned max;	   /* the limit while the store does not throttle */
	unsigned running;
	/*
	 * The limit that was set at @lowered_at, plus one for each round completed since. It is 0
	 * if the limit was never lowered.
	 */
	unsigned lowered;
	unsigned accepted; /* accepted requests in the current round */
	int64_t lowered_at;
};

unsigned concurrency_limit_get(const struct concurrency_limit *limit, int64_t now);

/*
 * Record that a request was throttled, or accepted. Call these before subtracting the request from
 * @running.
 */
void concurrency_limit_throttled(struct concurrency_limit *limit, int64_t sent_at, int64_t now);
void concurrency_limit_accepted(struct concurrency_limit *limit);
