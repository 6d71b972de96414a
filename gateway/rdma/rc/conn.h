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
	struct fair_share share; /* counts the bounce buffers that this peer's transfers hold */

	/*
	 * These are set under the entry's lock while the connection is being made. Once it has been
	 * established or has failed they no longer change, and may be read without the lock.
	 */
	struct rc_initiator *rc; /* NULL until the entry's first user starts to connect */
	union net_addr listener;
	struct rdma_cm_id *id;
	struct rc_device *device; /* a counted reference */
	struct ibv_comp_channel *comp_channel;
	struct ibv_cq *cq;
	size_t message_max; /* the largest message that the port can carry */
	/*
	 * An eventfd that wakes the polling thread when the connection fails. The completion
	 * channel is not enough for that, because a dead device delivers no completions.
	 */
	int failure_fd;

	/* Every read-back lands in this byte. Its value is never used. */
	uint8_t readback_byte;
	struct ibv_mr *readback_mr;

	/* Under the entry's lock. */
	bool established GUARDED_BY(conn_entry_lock); /* stays true after a failure */
	bool polling GUARDED_BY(conn_entry_lock);     /* a thread is asleep on @comp_channel */
	int error GUARDED_BY(conn_entry_lock);	      /* the first failure; it is never cleared */
	struct err why GUARDED_BY(conn_entry_lock);
	struct rc_slot *free GUARDED_BY(conn_entry_lock);
	struct rc_slot slots[RC_SLOTS] GUARDED_BY(conn_entry_lock);
};

/* As move() in initiator.h, at the peer's address @addr. */
int rc_conn_move(struct rc_conn *conn, uint64_t addr, uint32_t rkey,
		 const struct transfer_step *step, struct err *err);

/* The caller holds the lock. The first failure stands. -ENETDOWN is not logged here. */
void rc_conn_fail_locked(struct rc_conn *conn, int error, const char *why)
	REQUIRES(conn_entry_lock);
