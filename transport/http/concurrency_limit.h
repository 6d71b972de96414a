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

#define LANE_WIDTH_MIN 2u
#define LANE_WIDTH_MAX 256u

struct lane { /* zeroed, it has its full width */
	unsigned running;
	unsigned narrowed; /* the width at @narrowed_at, and what replies have added; or 0 */
	unsigned passed;   /* replies in this round */
	int64_t narrowed_at;
};

unsigned lane_width(const struct lane *lane, int64_t now);

/* For a request that still counts as running. */
void lane_throttled(struct lane *lane, int64_t sent_at, int64_t now);
void lane_passed(struct lane *lane);
