#include "base/net.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

static const uint8_t mapped_prefix[12] = { [10] = 0xff, [11] = 0xff };

int net_addr_parse(const char *text, uint16_t port, union net_addr *out)
{
	uint8_t ip[16];

	if (inet_pton(AF_INET, text, ip + sizeof(mapped_prefix)) == 1)
		memcpy(ip, mapped_prefix, sizeof(mapped_prefix));
	else if (inet_pton(AF_INET6, text, ip) != 1)
		return -EINVAL;
	net_addr_unpack(ip, port, out);
	return 0;
}

bool net_addr_from(const struct sockaddr *sa, union net_addr *out)
{
	if (!sa || (sa->sa_family != AF_INET && sa->sa_family != AF_INET6))
		return false;
	memset(out, 0, sizeof(*out));
	memcpy(out, sa, sa->sa_family == AF_INET ? sizeof(out->in) : sizeof(out->in6));
	return true;
}

void net_addr_format(const union net_addr *addr, char out[INET6_ADDRSTRLEN])
{
	if (addr->sa.sa_family == AF_INET)
		inet_ntop(AF_INET, &addr->in.sin_addr, out, INET6_ADDRSTRLEN);
	else
		inet_ntop(AF_INET6, &addr->in6.sin6_addr, out, INET6_ADDRSTRLEN);
}

uint16_t net_addr_port(const union net_addr *addr)
{
	return ntohs(addr->sa.sa_family == AF_INET ? addr->in.sin_port : addr->in6.sin6_port);
}

void net_addr_pack(const union net_addr *addr, uint8_t ip[16])
{
	if (addr->sa.sa_family == AF_INET) {
		memcpy(ip, mapped_prefix, sizeof(mapped_prefix));
		memcpy(ip + sizeof(mapped_prefix), &addr->in.sin_addr, 4);
	} else {
		memcpy(ip, &addr->in6.sin6_addr, 16);
	}
}

void net_addr_unpack(const uint8_t ip[16], uint16_t port, union net_addr *out)
{
	memset(out, 0, sizeof(*out));
	if (memcmp(ip, mapped_prefix, sizeof(mapped_prefix)) == 0) {
		out->in.sin_family = AF_INET;
		out->in.sin_port = htons(port);
		memcpy(&out->in.sin_addr, ip + sizeof(mapped_prefix), 4);
	} else {
		out->in6.sin6_family = AF_INET6;
		out->in6.sin6_port = htons(port);
		memcpy(&out->in6.sin6_addr, ip, 16);
	}
}

bool net_addr_is_loopback(const union net_addr *addr)
{
	uint8_t ip[16];

	net_addr_pack(addr, ip);
	if (memcmp(ip, mapped_prefix, sizeof(mapped_prefix)) == 0)
		return ip[sizeof(mapped_prefix)] == IN_LOOPBACKNET;
	return memcmp(ip, &in6addr_loopback, sizeof(ip)) == 0;
}

bool net_addr_is_link_local(const union net_addr *addr)
{
	if (addr->sa.sa_family == AF_INET)
		return ntohl(addr->in.sin_addr.s_addr) >> 16 == (169 << 8 | 254);
	return IN6_IS_ADDR_LINKLOCAL(&addr->in6.sin6_addr);
}

bool net_addr_same_ip(const union net_addr *a, const union net_addr *b)
{
	uint8_t ip_a[16], ip_b[16];

	net_addr_pack(a, ip_a);
	net_addr_pack(b, ip_b);
	return memcmp(ip_a, ip_b, sizeof(ip_a)) == 0;
}

bool net_has_hung_up(int socket)
{
	struct pollfd peer = { .fd = socket, .events = POLLRDHUP };

	return poll(&peer, 1, 0) > 0;
}
