/*
 * rc.h: the mount's side of the rc fabric, which uses reliable connected queue pairs.
 *
 * We listen through RDMA CM, and the server connects to the address in the token. We post no work
 * requests: our queue pairs exist only as the far ends of the server's.
 *
 * Only the watcher thread touches the connections. One failure may raise several events. We destroy
 * the connection on the first event, and the kernel then discards the rest.
 */
#pragma once

#include "transport/fabric.h"

extern const struct fabric_ops rc_fabric_ops;
