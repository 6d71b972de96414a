/*
 * conn.h: RDMA reads and writes on the queue pair to one client, which all its transfers share.
 *
 * Each step (one piece of a transfer) borrows one of a few slots. A slot holds work requests that
 * were prepared in advance. The number of slots also bounds the depth of the send queue. When
 * several threads wait for completions, one of them sleeps on the completion channel and collects
 * the completions for all.
 *
 * The first thread that sees a failure records it and evicts the connection from the cache, so that
 * the next step makes a new connection. The event thread then puts the queue pair in the error
 * state. Each step holds on to its bounce buffer and its reference to the connection until its work
 * requests have been flushed. After the last reference is gone, the event thread destroys the
 * connection.
 *
 * Threading: any thread. The connection's lock is released while a thread waits.
 */
#pragma once

#include "rdma/rc/device.h"

#define RC_SLOTS 8

/* The work requests of one step. */
struct rc_slot {
	struct ibv_send_wr data;
	/*
	 * An RDMA read that follows a write. It reads back the last byte written, to prove that the
	 * data has reached the client's memory.
	 */
	struct ibv_send_wr readback;
	struct ibv_sge data_sge, readback_sge;
	bool done;		   /* the device has finished with both work requests */
	enum ibv_wc_status status; /* of the first work request that failed */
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

	/* The destination of every slot's @readback. Its value is never used. */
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

/* Carry out @step at the peer's address @addr. See move() in common/initiator.h. */
int rc_conn_move(struct rc_conn *conn, uint64_t addr, uint32_t rkey,
		 const struct transfer_step *step, struct err *err);

/*
 * Mark the connection as failed, evict it, and wake its waiters. Only the first failure is
 * recorded. -ENETDOWN is not logged, because the failure of the port or device has been logged
 * already.
 */
void rc_conn_fail_locked(struct rc_conn *conn, int error, const char *why)
	REQUIRES(conn_entry_lock);
