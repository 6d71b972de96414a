/*
 * rc_conn.h: the one queue pair to a client's listener, shared by all its transfers.
 *
 * A step borrows one of a few slots, whose work requests are prepared once; that also bounds the
 * send queue. Of the threads that wait, one sleeps on the completion channel for all.
 *
 * Threading: any thread. The functions take the connection's lock.
 */
#pragma once

#include <rdma/rdma_cma.h>

#include "base/net.h"
#include "rdma/initiator.h"
#include "rdma/keeper.h"
#include "rdma/rc_device.h"

#define RC_SLOTS 8

struct rc_slot {
	struct ibv_send_wr data;
	struct ibv_send_wr probe; /* reads a byte back, which proves that the write landed */
	struct ibv_sge data_sge, probe_sge;
	bool done;
	struct rc_slot *next;
};

struct rc_conn {
	struct kept kept;
	struct stage_share share;
	struct rdma_event_channel *events;
	struct rdma_cm_id *id;
	struct rc_device *device;
	struct ibv_comp_channel *completions;
	struct ibv_cq *cq;
	struct ibv_mr *probe_mr;
	uint8_t probed;
	size_t message_max;

	bool connected;
	bool polling;
	int error; /* final; the keeper has forgotten the connection */
	struct err why;

	struct rc_slot *free;
	struct rc_slot slots[RC_SLOTS];
};

/* Dial, unless that has been done. Return: -ESTALE if the connection was up, and is no more. */
int rc_conn_ensure(struct rc_conn *conn, struct rc_devices *devices, const union net_addr *listener,
		   int64_t deadline, struct err *err);

/* Carry out @step at the peer's address @addr. A failure on the wire ends the connection. */
int rc_conn_move(struct rc_conn *conn, uint64_t addr, uint32_t rkey, const struct step *step,
		 struct err *err);

/* rc_dial.c. After a failed dial, as after a good one, rc_conn_destroy() frees what there is. */
int rc_conn_dial(struct rc_conn *conn, struct rc_devices *devices, const union net_addr *listener,
		 int64_t deadline, struct err *err);
void rc_conn_destroy(struct kept *kept);
