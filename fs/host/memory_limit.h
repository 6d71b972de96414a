/* memory_limit.h: how much memory this process can use, given the host's RAM and its cgroup. */
#pragma once

#include <stdint.h>

/* Return: the host's RAM, or the lowest limit of our cgroup and its ancestors if that is less. */
uint64_t host_memory(void);

/*
 * Return: the lowest limit of a cgroup and its ancestors, or UINT64_MAX if there is none.
 * @membership is a file like /proc/self/cgroup, and @root a directory like /sys/fs/cgroup.
 */
uint64_t cgroup_memory_limit(const char *membership, const char *root);
