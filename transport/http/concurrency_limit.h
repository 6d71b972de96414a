/*
 * concurrency_limit.h: how many requests of one traffic class may be under way, which adapts to
 * throttling by the store.
 *
 * Throttling halves the limit. It then grows by one for each full round of accepted requests. It
 * also doubles for each second without throttling, so that stuck requests cannot keep others out.
 *
 * No locking, no clock and no I/O.
 */
#pragma once

#include "base/clock.h"

#define CONCURRENCY_MIN 2u
#define CONCURRENCY_MAX 256u

struct concurrency_limit { /* starts zeroed, which means CONCURRENCY_MAX */
	unsigned running;
	/*
	 * The limit that was set at @lowered_at, plus what accepted requests have added; 0 if it
	 * was never lowered.
	 */
	unsigned lowered;
	unsigned accepted; /* accepted requests in the current round */
	int64_t lowered_at;
};

unsigned concurrency_limit_get(const struct concurrency_limit *limit, int64_t now);

/* Record that a request was throttled, or accepted. It must still be counted in @running. */
void concurrency_limit_throttled(struct concurrency_limit *limit, int64_t sent_at, int64_t now);
void concurrency_limit_accepted(struct concurrency_limit *limit);
