/*
 * peer.h: the endpoint to one client's UCX worker, and the remote keys (rkeys) to that client's
 * memory regions.
 *
 * UCX's shared memory transports are fast only in its default error handling mode. In that mode,
 * the only way to cancel an operation is to destroy the worker. So we create a worker for each
 * peer, and one peer's failure does not affect the others.
 *
 * Only one step (one piece of a transfer) at a time may use a peer's worker. Between steps the
 * event thread calls ucp_worker_progress() on it, and so notices when the peer disconnects.
 *
 * Threading: any thread. The functions take the peer's lock, and release it while they wait. A
 *            region's lock is taken before a peer's.
 */
#pragma once

#include "rdma/ucx/state.h"
#include "rdma/ucx/token_check.h"
#include "transport/ucx_identity.h"

/*
 * A block of memory that a peer has registered under one remote key (rkey). The memory that a token
 * names lies within one region.
 */
struct ucx_region {
	struct conn_cache_entry entry;

	/* The region's first user sets these, under @entry.lock. After that they do not change. */
	struct ucx_peer *peer;	    /* a counted reference; NULL until the region is set up */
	struct shm_segment segment; /* all zero unless the region is shared memory on this host */

	/*
	 * These are under the lock of the peer, not that of the region. @rkey is NULL if @segment
	 * is mapped instead, or after ucx_peer_halt().
	 */
	ucp_rkey_h rkey GUARDED_BY(conn_entry_lock);
	struct ucx_region *prev GUARDED_BY(conn_entry_lock);
	struct ucx_region *next GUARDED_BY(conn_entry_lock);
};

struct ucx_peer {
	struct conn_cache_entry entry;
	struct fair_share share; /* counts the bounce buffers that this peer's transfers hold */

	/* The peer's first user sets these, under @entry.lock. After that they do not change. */
	struct ucx_initiator *ucx;	  /* NULL until the peer's first use */
	uint64_t fingerprint;		  /* a hash of the peer's worker address */
	struct ucx_identity own_identity; /* what our worker answers if asked who it is */

	/* Under the entry's lock. */
	ucp_worker_h worker GUARDED_BY(conn_entry_lock); /* NULL after ucx_peer_halt() */
	ucp_ep_h ep GUARDED_BY(conn_entry_lock);
	struct ucx_region *regions GUARDED_BY(conn_entry_lock);
	/* The worker at the other end of @ep has answered with the expected fingerprint. */
	bool identified GUARDED_BY(conn_entry_lock);
	/* A transfer step is using the worker, and no other thread may do so. */
	bool step_running GUARDED_BY(conn_entry_lock);
	/* The first failure, which has evicted the peer. It is never cleared. */
	ucs_status_t failure GUARDED_BY(conn_entry_lock);

	/* These change under the entry's lock, but the event thread reads them without it. */
	struct fd_watch wakeup;	 /* the worker's event fd, watched once the first step has ended */
	struct fd_watch process; /* a pidfd if the peer is on this host, otherwise all zero */
};

/* Return: 0, or -ESTALE if the peer has failed. */
int ucx_peer_check(struct ucx_peer *peer, struct err *err);

/*
 * Connect to the peer, unless that has been done, and unpack the token's rkey into @region. On
 * success, @region takes ownership of the caller's reference to @peer.
 * Return: -ESTALE if the peer had been connected and has failed since.
 */
int ucx_peer_add_region(struct ucx_peer *peer, struct ucx_initiator *ucx,
			const struct ucx_token *token, struct ucx_region *region, struct err *err);

/*
 * Carry out @step at the peer's address @addr. See move() in common/initiator.h. If the operation
 * fails, the whole peer is marked as failed.
 */
int ucx_region_move(struct ucx_region *region, uint64_t addr, const struct transfer_step *step,
		    struct err *err);

/*
 * Evict @peer if no step has ever used it. Call this when a window is detached. The event thread
 * watches a worker only after its first step, so it would not notice the death of an unused peer.
 */
void ucx_peer_drop_if_unused(struct ucx_peer *peer);

/* The callbacks of the peer and region caches. Halting a peer evicts its regions. */
void ucx_peer_halt(struct conn_cache_entry *entry);
void ucx_peer_destroy(struct conn_cache_entry *entry);
void ucx_region_destroy(struct conn_cache_entry *entry);
