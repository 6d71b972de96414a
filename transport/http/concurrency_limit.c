#include "concurrency_limit.h"

#include "base/util.h"

unsigned lane_width(const struct lane *lane, int64_t now)
{
	int64_t calm = MAX(now - lane->narrowed_at, 0) / SEC;

	if (!lane->narrowed)
		return LANE_WIDTH_MAX;
	return MIN(lane->narrowed << MIN(calm, log2_floor(LANE_WIDTH_MAX)), LANE_WIDTH_MAX);
}

void lane_throttled(struct lane *lane, int64_t sent_at, int64_t now)
{
	if (sent_at < lane->narrowed_at)
		return; /* it is one of the crowd that has been answered for */
	lane->narrowed = MAX(MIN(lane_width(lane, now), lane->running) / 2, LANE_WIDTH_MIN);
	lane->narrowed_at = now;
	lane->passed = 0;
}

void lane_passed(struct lane *lane)
{
	if (!lane->narrowed || ++lane->passed < lane->narrowed)
		return;
	lane->narrowed = MIN(lane->narrowed + 1, LANE_WIDTH_MAX);
	lane->passed = 0;
}
