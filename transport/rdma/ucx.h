/*
 * The ucx fabric: one passive worker, whose address goes in every token.
 *
 * UCX allocates the blocks, since only then can a server on this host map them and write
 * without our help. Transports that do need our help get it from a thread that sleeps on the
 * worker's wake-up descriptor.
 */
#pragma once

#include "transport/fabric.h"

extern const struct fabric_ops ucx_fabric_ops;
