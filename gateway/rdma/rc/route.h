/*
 * route.h: looks up addresses in this host's routing table and interfaces. No packet is sent.
 *
 * Threading: any thread. No other lock is taken under the lock of struct rc_subnets.
 */
#pragma once

#include <rdma/rdma_cma.h>

#include "base/err.h"
#include "base/lock.h"
#include "base/subnet.h"

LOCK_CLASS(rc_subnets_lock);

/* The subnets of the interfaces that have an RDMA device. The list is cached for one second. */
struct rc_subnets {
	struct rc_subnets_lock lock;
	int64_t valid_until GUARDED_BY(rc_subnets_lock);
	struct subnets set GUARDED_BY(rc_subnets_lock);
};

void rc_subnets_init(struct rc_subnets *subnets);
void rc_subnets_fini(struct rc_subnets *subnets);
bool rc_subnets_contain(struct rc_subnets *subnets, const union net_addr *addr);

/* Find the local IP address from which this host reaches @remote. The port in *@out is set to 0. */
int rc_route_source(const union net_addr *remote, union net_addr *out, struct err *err);

/*
 * Create an RDMA CM id that is bound to the device with the IP address @local. *@out is set only on
 * success.
 */
int rc_route_bind(struct rdma_event_channel *channel, const union net_addr *local, void *context,
		  struct rdma_cm_id **out, struct err *err);
