/* device_open.h: setting up an RDMA device when a connection first needs it, and releasing it. */
#pragma once

#include "rdma/rc/device.h"

/* Take a reference to the device that has the context @verbs and the IP address @local. */
int rc_device_get(struct rc_initiator *rc, struct ibv_context *verbs, const union net_addr *local,
		  struct rc_device **out, struct err *err);

/* The destroy() callback of the device cache. */
void rc_device_destroy(struct conn_cache_entry *entry);
