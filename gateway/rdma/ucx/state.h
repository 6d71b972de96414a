/* state.h: the state of the ucx initiator, which the files of this folder share. */
#pragma once

#include <ucp/api/ucp.h>

#include "rdma/common/event_thread.h"
#include "rdma/common/initiator.h"

#define UCX_EXITS_REMEMBERED 256
#define UCX_ONLY_SHARED_MEMORY "without " UCX_TRANSPORTS_FLAG " there is only shared memory"

struct ucx_initiator {
	struct initiator base;
	ucp_context_h context;
	struct event_thread event_thread;
	struct conn_cache peers;   /* by worker address */
	struct conn_cache regions; /* by worker address and region number */

	/* The last workers whose process ended. UCX leaks when it tries to connect to one. */
	_Atomic uint64_t exited[UCX_EXITS_REMEMBERED]; /* a ring of fingerprints */
	unsigned exit_count;			       /* the reaper's own */
};
