/* ports.h: the RDMA ports of this host, and the GID that we would use on each. */
#pragma once

#include "transport/fabric.h"

struct fabric_port {
	char device[64];
	unsigned number;
	const char *state; /* as in "active" or "down" */
	bool active, ethernet;
	bool has_dc; /* libmlx5 drives the device */
	uint16_t lid;
	unsigned mtu; /* an enum ibv_mtu */

	int gid_index; /* -1 if no GID will do */
	uint8_t gid[16];
	unsigned gid_score; /* the higher, the likelier it is that the store can reach it */
};

/*
 * List the ports that the settings in @config allow, whose addresses may be AF_UNSPEC.
 * The caller frees *@out. Return: 0 if there is any; else -ENODEV or another errno, with the cause.
 */
int fabric_list_ports(const struct fabric_config *config, struct fabric_port **out, size_t *count,
		      struct err *err);
