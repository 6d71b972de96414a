/*
 * ucx_peer.h: the way to one client's UCX worker, and the keys to its memory.
 *
 * Shared memory is fast only in UCX's default error mode, where nothing but destroying a worker
 * calls off an operation. So each peer has a worker of its own, and fails alone.
 *
 * Threading: any thread. The functions take the peer's lock, and hold it while they wait.
 */
#pragma once

#include <ucp/api/ucp.h>

#include "rdma/initiator.h"
#include "rdma/keeper.h"
#include "rdma/ucx_guard.h"

struct ucx_key {
	ucp_rkey_h rkey; /* NULL once its peer has failed */
	struct ucx_segment segment;
	struct ucx_key *prev, *next;
};

struct ucx_peer {
	struct kept kept;
	struct stage_share share;
	ucp_worker_h worker;
	ucp_ep_h ep;
	int wakeup_fd;
	ucs_status_t failure; /* final; the keeper has forgotten the peer */
	struct ucx_key *keys;
	unsigned holds;
};

/* Connect, unless that has been done, and unpack the token's key. */
int ucx_peer_add_key(struct ucx_peer *peer, ucp_context_h context, const struct ucx_token *token,
		     struct ucx_key *key, struct err *err);
void ucx_peer_drop_key(struct ucx_peer *peer, struct ucx_key *key);

/* Keep the keys, and so the memory that they map, until the release. False if the peer failed. */
bool ucx_peer_hold(struct ucx_peer *peer);
void ucx_peer_release(struct ucx_peer *peer);

/* Carry out @step at the peer's address @addr. Any failure is the end of the peer. */
int ucx_peer_move(struct ucx_peer *peer, const struct ucx_key *key, uint64_t addr,
		  const struct step *step, struct err *err);

void ucx_peer_destroy(struct kept *kept);
