#include "base/histogram.h"

#include "base/clock.h"
#include "base/util.h"

const int64_t histogram_bounds[HISTOGRAM_BUCKETS] = {
	MSEC / 4,    MSEC / 2,	MSEC,	    5 * MSEC / 2, 5 * MSEC,   10 * MSEC,
	25 * MSEC,   50 * MSEC, 100 * MSEC, 250 * MSEC,	  500 * MSEC, SEC,
	5 * SEC / 2, 10 * SEC,	60 * SEC,   FOREVER,
};

void histogram_add(struct histogram *histogram, int64_t span)
{
	unsigned bucket = 0;

	while (span > histogram_bounds[bucket])
		bucket++;
	histogram->counts[bucket]++;
	histogram->sum += MAX(span, 0) / USEC;
}

struct histogram_reading histogram_read(const struct histogram *histogram)
{
	struct histogram_reading reading = { .sum = histogram->sum };

	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
		reading.counts[i] = histogram->counts[i];
	return reading;
}

uint64_t histogram_count(const struct histogram_reading *reading)
{
	uint64_t count = 0;

	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
		count += reading->counts[i];
	return count;
}

int64_t histogram_percentile(const struct histogram_reading *reading, unsigned percent)
{
	uint64_t count = histogram_count(reading), within = reading->counts[0];
	unsigned bucket = 0;

	while (100 * within < percent * count)
		within += reading->counts[++bucket];
	return histogram_bounds[bucket];
}
