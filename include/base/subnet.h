/*
 * subnet.h: sets of IPv4 and IPv6 subnets, used as allow lists of peers. The caller does any
 * locking.
 */
#pragma once

#include <stddef.h>

#include "base/net.h"

#define SUBNETS_MAX 256

struct subnet {
	uint8_t ip[16]; /* as net_addr_pack() gives it */
	uint8_t bits;	/* the prefix length, out of 128 even for IPv4 */
};

struct subnets { /* all zeros is an empty set */
	size_t count;
	struct subnet items[SUBNETS_MAX];
};

/* Add a subnet, or with a NULL @mask a single address. Return: 0, or -E2BIG if the set is full. */
int subnets_add(struct subnets *set, const union net_addr *addr, const union net_addr *mask);

/*
 * Add "ADDRESS[/BITS]", or several of those separated by commas, spaces or '+'.
 * Return: 0, -EINVAL or -E2BIG.
 */
int subnets_parse(struct subnets *set, const char *text);

/*
 * Add the subnet of the network interface that has the address @local, if any. Return: 0 or -errno.
 */
int subnets_add_local(struct subnets *set, const union net_addr *local);

bool subnets_contain(const struct subnets *set, const union net_addr *addr);
