#include "base/subnet.h"

#include <errno.h>
#include <ifaddrs.h>
#include <string.h>

#include "base/parse.h"
#include "base/util.h"

#define SEPARATORS ", +"

enum {
	IPV6_BITS = 128,
	IPV4_BITS = 32
};

static int add(struct subnets *set, const union net_addr *addr, unsigned host_bits)
{
	struct subnet subnet = { .bits = IPV6_BITS - host_bits };

	if (set->count == SUBNETS_MAX)
		return -E2BIG;
	net_addr_pack(addr, subnet.ip);
	set->items[set->count++] = subnet;
	return 0;
}

static unsigned count_host_bits(const union net_addr *mask)
{
	size_t first = mask->sa.sa_family == AF_INET ? (IPV6_BITS - IPV4_BITS) / 8 : 0;
	unsigned bits = 0;
	uint8_t ip[16];

	net_addr_pack(mask, ip);
	for (size_t i = first; i < sizeof(ip); i++)
		bits += 8 - __builtin_popcount(ip[i]);
	return bits;
}

int subnets_add(struct subnets *set, const union net_addr *addr, const union net_addr *mask)
{
	return add(set, addr, mask ? count_host_bits(mask) : 0);
}

static int parse_one(struct subnets *set, const char *text, size_t len)
{
	const char *slash = memchr(text, '/', len);
	size_t addr_len = slash ? (size_t)(slash - text) : len;
	uint64_t width = memchr(text, ':', len) ? IPV6_BITS : IPV4_BITS, bits = width;
	char copy[INET6_ADDRSTRLEN] = "";
	union net_addr addr;

	memcpy(copy, text, MIN(addr_len, sizeof(copy) - 1));
	if (addr_len >= sizeof(copy) || net_addr_parse(copy, 0, &addr) ||
	    (slash && parse_digits(slash + 1, len - addr_len - 1, 10, &bits)) || bits > width)
		return -EINVAL;
	return add(set, &addr, width - bits);
}

int subnets_parse(struct subnets *set, const char *text)
{
	int ret = -EINVAL;

	for (size_t len; text += strspn(text, SEPARATORS), *text; text += len) {
		len = strcspn(text, SEPARATORS);
		ret = parse_one(set, text, len);
		if (ret)
			break;
	}
	return ret;
}

int subnets_add_local(struct subnets *set, const union net_addr *local)
{
	struct ifaddrs *interfaces;
	int ret = 0;

	if (getifaddrs(&interfaces))
		return -errno;
	for (const struct ifaddrs *each = interfaces; each && !ret; each = each->ifa_next) {
		union net_addr addr, mask;

		if (net_addr_from(each->ifa_addr, &addr) && net_addr_same_ip(&addr, local) &&
		    net_addr_from(each->ifa_netmask, &mask))
			ret = subnets_add(set, &addr, &mask);
	}
	freeifaddrs(interfaces);
	return ret;
}

static bool subnet_contains(const struct subnet *subnet, const uint8_t ip[16])
{
	unsigned bytes = subnet->bits / 8, rest = subnet->bits % 8;

	return memcmp(subnet->ip, ip, bytes) == 0 &&
	       (!rest || (subnet->ip[bytes] ^ ip[bytes]) >> (8 - rest) == 0);
}

bool subnets_contain(const struct subnets *set, const union net_addr *addr)
{
	uint8_t ip[16];

	net_addr_pack(addr, ip);
	for (size_t i = 0; i < set->count; i++)
		if (subnet_contains(&set->items[i], ip))
			return true;
	return false;
}
