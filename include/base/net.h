/* net.h: IPv4 and IPv6 socket addresses as one type. */
#pragma once

#include <arpa/inet.h>
#include <stdbool.h>

union net_addr {
	struct sockaddr sa;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

/* Parse a numeric address, without brackets. Return: 0 or -EINVAL. */
int net_addr_parse(const char *text, uint16_t port, union net_addr *out);

/* Copy @sa to @out if it is an IP address, and return whether it is. @sa may be NULL. */
bool net_addr_from(const struct sockaddr *sa, union net_addr *out);

void net_addr_format(const union net_addr *addr, char out[INET6_ADDRSTRLEN]); /* no port */
uint16_t net_addr_port(const union net_addr *addr);

/* Convert to and from 16 bytes in network order. IPv4 takes the IPv4-mapped IPv6 form. */
void net_addr_pack(const union net_addr *addr, uint8_t ip[16]);
void net_addr_unpack(const uint8_t ip[16], uint16_t port, union net_addr *out);

bool net_addr_is_loopback(const union net_addr *addr);
bool net_addr_is_link_local(const union net_addr *addr);
bool net_addr_same_ip(const union net_addr *a, const union net_addr *b);

/* Whether the peer of @socket has closed its end. False if @socket is negative. */
bool net_has_hung_up(int socket);
