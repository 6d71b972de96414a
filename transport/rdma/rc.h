/*
 * The rc fabric: we listen by RDMA CM, and the server dials the address in the token.
 * We post no work, so the queue pairs exist only to be the far end of the server's.
 *
 * The watcher alone has the connections. However many events tell of one failure, the first takes
 * the connection away, and the kernel drops the rest with it.
 */
#pragma once

#include "transport/fabric.h"

extern const struct fabric_ops rc_fabric_ops;
