/*
 * connect.h: setting up a connection through RDMA CM, and tearing it down.
 *
 * The first request that needs the connection starts to resolve the address. The event thread then
 * continues the set-up as each RDMA CM event arrives: it resolves the route, creates the queue
 * pair, and connects.
 */
#pragma once

#include "rdma/rc/conn.h"

/*
 * Start to connect, unless another request has done so, and wait for the result.
 * Return: -ESTALE if the connection had been established and has failed since.
 */
int rc_conn_connect(struct rc_conn *conn, struct rc_initiator *rc, const union net_addr *listener,
		    int64_t deadline, struct err *err);

/*
 * Continue the set-up, or fail the connection, after an RDMA CM event. Only the event thread may
 * call this.
 */
void rc_conn_on_event(struct rc_conn *conn, enum rdma_cm_event_type event);

/* The callbacks of the connection cache. */
void rc_conn_halt(struct conn_cache_entry *entry);
void rc_conn_destroy(struct conn_cache_entry *entry);
