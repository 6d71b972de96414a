#include "log_schedule.h"

#include "base/clock.h"
#include "base/util.h"

#define FAST_RATE MIB /* bytes a second */
#define SIZE_PER_INTERVAL                                                                          \
	MIB /* a version is followed by one interval's pause for each of these                     \
	     */

enum {
	BACKOFF_DOUBLINGS = 2
};

static int64_t after(int64_t now, int64_t interval, double count)
{
	double span = (double)interval * count;

	return span < (double)(FOREVER / 2) ? clock_add(now, (int64_t)span) : FOREVER;
}

int64_t log_schedule_next(const struct log_schedule *schedule)
{
	return schedule->due_at ? MAX(schedule->due_at, schedule->not_before) : 0;
}

void log_schedule_write(struct log_schedule *schedule, int64_t interval, int64_t now, uint64_t len)
{
	schedule->written += len;
	if (schedule->due_at && (double)schedule->written < (double)interval / SEC * FAST_RATE)
		return;
	schedule->due_at = clock_add(now, interval);
	schedule->written = 0;
}

void log_schedule_clear(struct log_schedule *schedule)
{
	schedule->due_at = 0;
	schedule->written = 0;
}

void log_schedule_stored(struct log_schedule *schedule, int64_t interval, int64_t now,
			 uint64_t size)
{
	schedule->not_before = after(now, interval, (double)size / SIZE_PER_INTERVAL);
	schedule->failures = 0;
}

void log_schedule_failed(struct log_schedule *schedule, int64_t interval, int64_t now)
{
	schedule->due_at = schedule->due_at ?: now;
	schedule->not_before =
		after(now, interval, 1 << MIN(schedule->failures, BACKOFF_DOUBLINGS));
	schedule->failures++;
}
