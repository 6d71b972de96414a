/* memory_limit.h: how much memory this process could have. */
#pragma once

#include <stdint.h>

/* The host's RAM, or the tightest limit of our control group and those above it. */
uint64_t host_memory(void);

/* That limit alone, from a file like /proc/self/cgroup and a tree like /sys/fs/cgroup. */
uint64_t cgroup_memory_limit(const char *membership, const char *root);
