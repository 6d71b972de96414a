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
	struct ucx_peer *peer; /* a reference; NULL until it is adopted */
	struct shm_segment segment;

	/* Under the peer's lock. */
	ucp_rkey_h rkey; /* NULL if the segment is mapped, or the peer has been halted */
	struct ucx_region *prev, *next;
};

struct ucx_peer {
	struct conn_cache_entry entry;
	struct ucx_initiator *ucx; /* NULL until its first use */
	uint64_t fingerprint;	   /* of its address */
	struct fair_share share;
	ucp_worker_h worker;		  /* NULL once halted */
	struct ucx_identity own_identity; /* of our worker, which no token names */
	ucp_ep_h ep;
	bool identified;	 /* the worker at its other end has answered with the fingerprint */
	struct fd_watch wakeup;	 /* the worker's; watched from the end of the first step */
	struct fd_watch process; /* a pidfd, for a peer on this host; else zeroed */
	struct ucx_region *regions;
	bool step_running;
	ucs_status_t failure; /* final; the peer has been retired */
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
