/*
 * rc_route.h: what this host's own tables say about an address. Nothing here sends a packet.
 *
 * Threading: any thread. The lock is a leaf.
 */
#pragma once

#include <rdma/rdma_cma.h>

#include "base/err.h"
#include "base/lock.h"
#include "base/subnet.h"

LOCK_CLASS(rc_subnets_lock);

/* The subnets of the interfaces that have an RDMA device, as they were at most a second ago. */
struct rc_subnets {
	struct rc_subnets_lock lock;
	int64_t valid_until GUARDED_BY(rc_subnets_lock);
	struct subnets set GUARDED_BY(rc_subnets_lock);
};

void rc_subnets_init(struct rc_subnets *subnets);
void rc_subnets_fini(struct rc_subnets *subnets);
bool rc_subnets_contain(struct rc_subnets *subnets, const union net_addr *addr);

/* Give the address of ours, without a port, from which @remote is reached. */
int rc_route_source(const union net_addr *remote, union net_addr *out, struct err *err);

/* Make an id on the RDMA device that has the address @local. *@out is set only on success. */
int rc_route_bind(struct rdma_event_channel *channel, const union net_addr *local, void *context,
		  struct rdma_cm_id **out, struct err *err);
