/* ports.h: the RDMA ports of this host, and the GID (RDMA address) that we would use on each. */
#pragma once

#include "transport/fabric.h"

struct fabric_port {
	char device[64];
	unsigned number;
	const char *state; /* such as "active" or "down" */
	bool active, ethernet;
	bool has_dc; /* libmlx5 drives the device, so it can have a DC target */
	uint16_t lid;
	unsigned mtu; /* an enum ibv_mtu */

	int gid_index; /* -1 if the port has no usable GID */
	uint8_t gid[16];
	unsigned gid_score; /* a higher score means that the store is likelier to reach the GID */
};

/*
 * List the ports that match the settings in @config. The local and peer addresses in @config serve
 * to choose a GID, and may be AF_UNSPEC. The caller frees *@out.
 * Return: 0 if there is at least one port; otherwise a negative errno, with the reason in @err.
 */
int fabric_list_ports(const struct fabric_config *config, struct fabric_port **out, size_t *count,
		      struct err *err);
