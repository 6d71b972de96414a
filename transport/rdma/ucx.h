/*
 * ucx.h: the mount's side of the ucx fabric: one passive worker, whose address is in every token.
 *
 * We let UCX allocate the blocks, because only then can a server on this host map them and access
 * them directly. Other transports, such as TCP, need our worker to take part in each transfer. A
 * thread that sleeps on the worker's event descriptor drives it for them.
 */
#pragma once

#include "transport/fabric.h"

extern const struct fabric_ops ucx_fabric_ops;
