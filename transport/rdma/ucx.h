/*
 * ucx.h: the mount's side of the ucx fabric: one passive worker, whose address is in every token.
 *
 * We let UCX allocate the blocks, because only then can a server on this host map them and access
 * them directly. Other transports, such as TCP, need our worker to take part in each transfer. For
 * those transports, a thread waits on the worker's event descriptor and progresses the worker.
 */
#pragma once

#include "transport/fabric.h"

extern const struct fabric_ops ucx_fabric_ops;
