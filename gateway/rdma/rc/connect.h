/*
 * Setting up a connection by RDMA CM, and taking it down. The first request starts the dial, and
 * the reaper takes each later step as its event comes. All that is static runs under the lock.
 */
#pragma once

#include "rdma/rc/conn.h"

/* Dial, unless that has been done. Return: -ESTALE if the connection was up, and is no more. */
int rc_conn_connect(struct rc_conn *conn, struct rc_initiator *rc, const union net_addr *listener,
		    int64_t deadline, struct err *err);

/* For the reaper. */
void rc_conn_on_event(struct rc_conn *conn, enum rdma_cm_event_type event);
void rc_conn_halt(struct conn_cache_entry *entry);
void rc_conn_destroy(struct conn_cache_entry *entry);
