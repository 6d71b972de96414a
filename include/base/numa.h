/*
 * numa.h: keeps memory and threads on the NUMA node of a device. Placement is only a hint, so none
 * of it can fail. It never overrides what the user has set with taskset(1), numactl(8) or a cpuset.
 */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>

/* The NUMA node of a device, and the CPUs near it. All zeros means no preference. */
struct numa_locality {
	bool known;
	unsigned node;
	cpu_set_t cpus; /* the node's CPUs that we may use; may be empty */
};

/*
 * Find the node of the devices whose sysfs directories match the glob(7) @pattern. If they are not
 * all on the same node, the result is no preference.
 */
void numa_find_locality(const char *pattern, struct numa_locality *out);

/*
 * Ask the kernel to allocate the range's pages on @home's node. Pages that have already been
 * touched do not move.
 */
void numa_place_memory(const struct numa_locality *home, void *start, size_t len);

void numa_place_thread(const struct numa_locality *home, pthread_t thread);

/*
 * Parse a CPU list in the kernel's format, such as "0-3,8". CPUs beyond CPU_SETSIZE are left out.
 * Return: 0 or -EINVAL.
 */
int numa_parse_cpus(const char *list, cpu_set_t *out);
