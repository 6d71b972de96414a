/*
 * rc.h: the state of the rc initiator, for the files that make it up.
 *
 *   rc.c         tokens and windows
 *   rc_route.c   which addresses we may dial, and from which of ours
 *   rc_dial.c    a connection's beginning and end
 *   rc_conn.c    its work, and its failure
 *   rc_device.c  what the connections of one device share
 *   rc_events.c  the news from the connection manager and the devices
 *
 * Lock order: a connection, a device, a keeper.
 */
#pragma once

#include <rdma/rdma_cma.h>

#include "rdma/common/event_thread.h"
#include "rdma/common/initiator.h"
#include "rdma/rc/route.h"

struct rc_initiator {
	struct initiator base;
	struct rc_subnets subnets;
	struct rdma_event_channel *channel; /* an id's context is its connection, or NULL */
	struct fd_watch channel_watch;
	struct event_thread event_thread;
	struct conn_cache conns;   /* by the listener's address */
	struct conn_cache devices; /* by verbs context */
};
