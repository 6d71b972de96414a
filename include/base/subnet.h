/* subnet.h: sets of IPv4 and IPv6 addresses, for saying whom we will talk to. No locking. */
#pragma once

#include <stddef.h>

#include "base/net.h"

#define SUBNETS_MAX 256

struct subnet {
	uint8_t ip[16]; /* as net_addr_pack() gives it */
	uint8_t bits;	/* of those 128 */
};

struct subnets { /* zeroed, it is empty */
	size_t count;
	struct subnet items[SUBNETS_MAX];
};

/* These return 0, or -E2BIG if the set is full. A NULL @mask means the one address. */
int subnets_add(struct subnets *set, const union net_addr *addr, const union net_addr *mask);

/* Add "ADDRESS[/BITS]", or several with commas, blanks or '+' between. Else -EINVAL. */
int subnets_parse(struct subnets *set, const char *text);

/* Add the subnet of the interface that has the address @local, if any does. Or -errno. */
int subnets_add_local(struct subnets *set, const union net_addr *local);

bool subnets_contain(const struct subnets *set, const union net_addr *addr);
