/*
 * state.h: the state of the rc initiator, which the files of this folder share.
 *
 * Each file calls only those that are listed below it:
 *
 *   initiator.c      checks tokens, and implements struct initiator_ops
 *   cm_events.c      dispatches the events of RDMA CM, the connection manager
 *   connect.c        sets up a connection, and tears it down
 *   device_open.c    sets up a device, and releases it
 *   device_events.c  handles the asynchronous events of a device
 *   conn.c           posts RDMA reads and writes, and waits for their completions
 *   device.c         tracks a device's ports, and registers the bounce buffers
 *   route.c          looks up routes, and the subnets that have an RDMA device
 *
 * Lock order: a connection's lock, then a device's, then a cache's.
 */
#pragma once

#include <rdma/rdma_cma.h>

#include "rdma/common/event_thread.h"
#include "rdma/common/initiator.h"
#include "rdma/rc/route.h"

struct rc_initiator {
	struct initiator base;
	struct rc_subnets subnets;
	/*
	 * The event channel that all our RDMA CM ids share. An id's context points to its struct
	 * rc_conn, except that the context of a device's @keepalive_id is NULL.
	 */
	struct rdma_event_channel *channel;
	struct fd_watch channel_watch;
	struct event_thread event_thread;
	struct conn_cache conns;   /* keyed by the address of the client's listener */
	struct conn_cache devices; /* keyed by the address of the verbs context */
};
