/*
 * ucx_peer.h: the way to one client's UCX worker, and the keys to its memory.
 *
 * Shared memory is fast only in UCX's default error mode, where nothing but destroying a worker
 * calls off an operation. So each peer has a worker of its own, and fails alone. One step at a time
 * drives that worker; between steps the reaper does, and so hears when the peer goes.
 *
 * Threading: any thread. The functions take the peer's lock, which comes after a region's, and
 *            let go of it while they wait.
 */
#pragma once

#include "rdma/ucx/state.h"
#include "rdma/ucx/token_check.h"
#include "transport/ucx_identity.h"

/* One registration of a peer's. */
struct ucx_region {
	struct conn_cache_entry entry;

	/* The region's first user sets these under its lock. After that they do not change. */
	struct ucx_peer *peer;	    /* a counted reference; NULL until then */
	struct shm_segment segment; /* all zero unless the region is shared memory on this host */

	/* Under the lock of the peer, not that of the region. */
	/* The key is NULL if @segment is mapped instead, or if the peer has been halted. */
	ucp_rkey_h rkey GUARDED_BY(conn_entry_lock);
	struct ucx_region *prev GUARDED_BY(conn_entry_lock);
	struct ucx_region *next GUARDED_BY(conn_entry_lock);
};

struct ucx_peer {
	struct conn_cache_entry entry;
	struct fair_share share; /* counts the bounce buffers that this peer's transfers hold */

	/* The entry's first user sets these under its lock. After that they do not change. */
	struct ucx_initiator *ucx;	  /* NULL until then */
	uint64_t fingerprint;		  /* of the peer's worker address */
	struct ucx_identity own_identity; /* what our worker answers if asked who it is */

	/* Under the entry's lock. */
	ucp_worker_h worker GUARDED_BY(conn_entry_lock); /* NULL once the peer has been halted */
	ucp_ep_h ep GUARDED_BY(conn_entry_lock);
	struct ucx_region *regions GUARDED_BY(conn_entry_lock);
	/* The worker at the other end of @ep has answered with the expected fingerprint. */
	bool identified GUARDED_BY(conn_entry_lock);
	/* A step is driving the worker, and no other thread may do so. */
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
 * Connect, unless that has been done, and unpack the token's key into @region.
 * On success @region takes over the caller's reference to @peer. -ESTALE is as above.
 */
int ucx_peer_add_region(struct ucx_peer *peer, struct ucx_initiator *ucx,
			const struct ucx_token *token, struct ucx_region *region, struct err *err);

/* As move() in initiator.h, at the peer's address @addr. A failure is the end of the peer. */
int ucx_region_move(struct ucx_region *region, uint64_t addr, const struct transfer_step *step,
		    struct err *err);

/* When a window goes without a step. Until a first step, nobody would hear of the peer's death. */
void ucx_peer_drop_if_unused(struct ucx_peer *peer);

/* For the keepers. Halting a peer retires its regions. */
void ucx_peer_halt(struct conn_cache_entry *entry);
void ucx_peer_destroy(struct conn_cache_entry *entry);
void ucx_region_destroy(struct conn_cache_entry *entry);
