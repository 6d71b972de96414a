/*
 * histogram.h: how long things took. A zeroed histogram is empty.
 *
 * Threading: any thread. A reading may be between the two counts of one observation.
 */
#pragma once

#include <stdint.h>

#define HISTOGRAM_BUCKETS 16

/* The longest time that each bucket takes, in nanoseconds. The last is FOREVER. */
extern const int64_t histogram_bounds[HISTOGRAM_BUCKETS];

struct histogram {
	_Atomic uint64_t counts[HISTOGRAM_BUCKETS];
	_Atomic uint64_t sum;
};

struct histogram_reading {
	uint64_t counts[HISTOGRAM_BUCKETS]; /* each of its own bucket alone */
	uint64_t sum;			    /* in microseconds */
};

void histogram_add(struct histogram *histogram, int64_t span);
struct histogram_reading histogram_read(const struct histogram *histogram);
