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
	struct conn_cache peers;   /* keyed by worker address */
	struct conn_cache regions; /* keyed by region number and worker address */
	struct conn_cache buffers; /* programs' buffers, keyed by segment name */

	/*
	 * A ring buffer of the fingerprints (address hashes) of the clients' workers whose
	 * processes exited most recently. We do not try to connect to those workers, because UCX
	 * leaks resources when such an attempt fails.
	 */
	_Atomic uint64_t exited[UCX_EXITS_REMEMBERED];
	unsigned exit_count; /* only the event thread uses this */
};
