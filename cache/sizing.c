#include "sizing.h"

#include "base/util.h"

/* These threads mostly wait for a disk or the store, so even one core can keep this many busy. */
#define DISK_READERS_MIN 16u
#define DISK_WRITERS_MIN 4u
#define PARTS_IN_FLIGHT_MIN 64u

#define PARTS_PER_CORE 8

/* Beyond the mount's limit on parts, this many more files can each have one in flight. */
#define SPARE_UPLOADERS 256

struct cache_sizing cache_sizing_for(unsigned cores, uint64_t mem, uint64_t part_size)
{
	unsigned parts =
		CLAMP((uint64_t)cores * PARTS_PER_CORE, PARTS_IN_FLIGHT_MIN, mem / part_size);

	return (struct cache_sizing){ .disk_readers = MAX(cores, DISK_READERS_MIN),
				      .disk_writers = MAX(cores / 4, DISK_WRITERS_MIN),
				      .uploaders = parts + SPARE_UPLOADERS,
				      .parts_in_flight = parts };
}
