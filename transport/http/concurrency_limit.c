#include "concurrency_limit.h"

#include "base/util.h"

unsigned concurrency_limit_get(const struct concurrency_limit *limit, int64_t now)
{
	int64_t calm = MAX(now - limit->lowered_at, 0) / SEC;

	if (!limit->lowered)
		return limit->max;
	return MIN((uint64_t)limit->lowered << MIN(calm, log2_ceil(limit->max)), limit->max);
}

void concurrency_limit_throttled(struct concurrency_limit *limit, int64_t sent_at, int64_t now)
{
	if (sent_at < limit->lowered_at)
		/*
		 * The request was sent before the limit was last lowered. That lowering already
		 * dealt with the same overload.
		 */
		return;
	limit->lowered =
		MAX(MIN(concurrency_limit_get(limit, now), limit->running) / 2, CONCURRENCY_MIN);
	limit->lowered_at = now;
	limit->accepted = 0;
}

void concurrency_limit_accepted(struct concurrency_limit *limit)
{
	if (!limit->lowered || ++limit->accepted < limit->lowered)
		return;
	limit->lowered = MIN(limit->lowered + 1, limit->max);
	limit->accepted = 0;
}
