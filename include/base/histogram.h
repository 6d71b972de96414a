/*
 * histogram.h: a histogram of latencies. A zeroed histogram is empty.
 *
 * Threading: any thread. A reading is not atomic: it may include a sample in the counts but not yet
 *            in the sum.
 */
#pragma once

#include <stdint.h>

#define HISTOGRAM_BUCKETS 16

/* The inclusive upper bound of each bucket, in nanoseconds. The last is FOREVER. */
extern const int64_t histogram_bounds[HISTOGRAM_BUCKETS];

struct histogram {
	_Atomic uint64_t counts[HISTOGRAM_BUCKETS];
	_Atomic uint64_t sum;
};

struct histogram_reading {
	uint64_t counts[HISTOGRAM_BUCKETS]; /* per bucket, not cumulative */
	uint64_t sum;			    /* in microseconds */
};

void histogram_add(struct histogram *histogram, int64_t span);
struct histogram_reading histogram_read(const struct histogram *histogram);
uint64_t histogram_count(const struct histogram_reading *reading);

/* Return: the lowest bound that at least @percent of the samples are within. */
int64_t histogram_percentile(const struct histogram_reading *reading, unsigned percent);
