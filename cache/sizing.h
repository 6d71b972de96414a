/*
 * sizing.h: how many threads the cache may have, and how many parts it may upload at once.
 *
 * No locking, no clock and no I/O.
 */
#pragma once

#include <stdint.h>

/* These are upper limits. A thread is started only when there is work for it. */
struct cache_sizing {
	unsigned disk_readers, disk_writers, uploaders;
	/* Once the mount has this many parts in flight, each file is limited to one. */
	unsigned parts_in_flight;
};

struct cache_sizing cache_sizing_for(unsigned cores, uint64_t mem, uint64_t part_size);
