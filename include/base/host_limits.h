/*
 * host_limits.h: how much memory and how many cores this process may use.
 *
 * Threading: any thread.
 * Blocking:  every function reads files in /proc and /sys.
 */
#pragma once

#include <stdint.h>

/* Return: the host's RAM, or the lowest limit of our cgroup and its ancestors if that is less. */
uint64_t host_memory(void);

/*
 * Return: the number of CPUs that the calling thread may run on, or what the CPU quota of our
 * cgroup amounts to if that is less. It is at least 1.
 */
unsigned host_cores(void);

/*
 * Return: the lowest limit of a cgroup and its ancestors, or UINT64_MAX if there is none. A CPU
 * quota is rounded up to whole cores.
 * @membership is a file like /proc/self/cgroup, and @root a directory like /sys/fs/cgroup.
 */
uint64_t cgroup_memory_limit(const char *membership, const char *root);
uint64_t cgroup_core_limit(const char *membership, const char *root);
