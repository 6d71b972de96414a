/*
 * initiator.h: the gateway's side of the ucx fabric.
 *
 * It caches an endpoint for each client's worker, and an unpacked remote key (rkey) for each of
 * that client's memory regions. A region in shared memory is mapped and accessed directly. Any
 * other region is reached by UCX's put and get.
 */
#pragma once

#include "rdma/common/initiator.h"

extern const struct initiator_ops ucx_initiator_ops;
