/*
 * part_window.h: how many parts of one file may be in flight, going by the rate at which the store
 * has taken its parts so far.
 *
 * The window aims at a few times the bandwidth-delay product, where the delay is the time of the
 * fastest part. If each connection is the limit, parts take no longer in a wider window, so the
 * window keeps growing. If the link or the store is the limit, they take longer in proportion, and
 * it stays as it is.
 *
 * No locking, no clock and no I/O.
 */
#pragma once

#include <stdint.h>

#define PART_WINDOW_MIN 16u

struct part_window {	    /* starts zeroed */
	uint64_t part_size; /* of the parts that have been measured */
	int64_t fastest;    /* the shortest time that one of those took */
	unsigned extra;	    /* the width beyond PART_WINDOW_MIN */
};

static inline unsigned part_window_width(const struct part_window *window)
{
	return PART_WINDOW_MIN + window->extra;
}

/*
 * Record that a part of @size bytes took the time @took, with @in_flight parts under way, itself
 * included. The window grows only while its parts fit in @memory bytes.
 */
void part_window_update(struct part_window *window, uint64_t size, int64_t took, unsigned in_flight,
			uint64_t memory);
