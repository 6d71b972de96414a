/*
 * rdma.h: the checks of RDMA: the ports, which fabrics work, and how much of the pool can be
 * registered.
 */
#pragma once

#include "doctor.h"

/* List this host's RDMA ports and their state. */
bool check_ports(struct doctor *doctor);

/* Probe the fabrics as a mount would, and choose one, or else HTTP. */
bool check_transport(struct doctor *doctor);

/* Check that the buffer pool fits in memory, and that the fabric can register it. */
bool check_memory(struct doctor *doctor);
