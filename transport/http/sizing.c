#include "sizing.h"

#include "base/util.h"

#define REQUESTS_PER_CORE 16

/* A request takes a descriptor and about 100 KiB, and there are three traffic classes. */
#define MEM_PER_REQUEST (2 * MIB)
#define DESCRIPTORS_PER_REQUEST 8

/* The other half of the cores is left to the copies in FUSE, and to the programs. */
unsigned http_threads_for(unsigned cores)
{
	return MAX(cores / 2, HTTP_THREADS_MIN);
}

unsigned http_concurrency_for(unsigned cores, uint64_t mem, uint64_t open_max)
{
	uint64_t affordable = MIN(mem / MEM_PER_REQUEST, open_max / DESCRIPTORS_PER_REQUEST);

	return CLAMP((uint64_t)cores * REQUESTS_PER_CORE, HTTP_CONCURRENCY_BASE, affordable);
}
