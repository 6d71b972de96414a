/*
 * rc_conn.h: the one queue pair to a client's listener, shared by all its transfers.
 *
 * A step borrows one of a few slots, whose work requests are prepared once; that also bounds the
 * send queue. Of the threads that wait, one sleeps on the completion channel for all.
 *
 * Whoever first sees a failure marks the connection and retires it, so the next step dials anew.
 * The reaper then puts the queue pair in the error state. Each step stays, with its stage and its
 * reference, until its work has flushed; and when the last has left, the reaper destroys it all.
 *
 * Threading: any thread. The functions take the connection's lock, and wait without it.
 */
#pragma once

#include "rdma/rc/device.h"

#define RC_SLOTS 8

struct rc_slot {
	struct ibv_send_wr data;
	struct ibv_send_wr readback; /* reads a byte back, which proves that the write landed */
	struct ibv_sge data_sge, readback_sge;
	bool done;		   /* the device has finished with both */
	enum ibv_wc_status status; /* of the first that failed */
	struct rc_slot *next;
};

struct rc_conn {
	struct conn_cache_entry entry;
	struct rc_initiator *rc; /* NULL until its first use */
	union net_addr listener;
	struct fair_share share;
	struct rdma_cm_id *id;
	struct rc_device *device; /* a reference */
	struct ibv_comp_channel *comp_channel;
	struct ibv_cq *cq;
	struct ibv_mr *readback_mr;
	uint8_t readback_byte;
	size_t message_max;
	int failure_fd; /* an eventfd that tells the sleeper of a failure, as a dead device would
			   not */

	bool established; /* it has been up, whether or not it still is */
	bool polling;
	int error; /* final; the connection has been retired */
	struct err why;

	struct rc_slot *free;
	struct rc_slot slots[RC_SLOTS];
};

/* As move() in initiator.h, at the peer's address @addr. */
int rc_conn_move(struct rc_conn *conn, uint64_t addr, uint32_t rkey,
		 const struct transfer_step *step, struct err *err);

/* The caller holds the lock. The first failure stands. -ENETDOWN is not logged here. */
void rc_conn_fail_locked(struct rc_conn *conn, int error, const char *why);
