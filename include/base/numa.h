/*
 * numa.h: keeping memory and threads near a device. It is all advice, so nothing here fails, and
 * what the user has chosen with taskset(1), numactl(8) or a cpuset stands.
 */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>

/* Zeroed, it is nowhere in particular. */
struct numa_home {
	bool known;
	unsigned node;
	cpu_set_t cpus; /* those of the node that we may use; perhaps none */
};

/* The home that all devices share whose directories in sysfs match the glob(7) @pattern. */
void numa_find_home(const char *pattern, struct numa_home *out);

/* Have the pages of a mapping that are not yet touched come from @home, while it has any. */
void numa_place_memory(const struct numa_home *home, void *start, size_t len);

void numa_place_thread(const struct numa_home *home, pthread_t thread);

/* Parse the kernel's "0-3,8". CPUs that a set cannot hold are left out. Return: 0 or -EINVAL. */
int numa_parse_cpus(const char *list, cpu_set_t *out);
