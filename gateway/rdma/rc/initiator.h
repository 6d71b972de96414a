/*
 * initiator.h: the gateway's side of the rc fabric, which uses reliable connected queue pairs.
 *
 * It connects to the RDMA CM listener that a token names, and caches the connection.
 */
#pragma once

#include "rdma/common/initiator.h"

extern const struct initiator_ops rc_initiator_ops;
