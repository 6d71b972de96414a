/*
 * dc.h: the mount's side of the dc fabric, which speaks the token format of NVIDIA's cuObject.
 *
 * It uses the Dynamically Connected transport of mlx5 NICs. A single DC target serves all blocks
 * and all servers, and a server needs no prior connection to it. We post no work requests, and so
 * get no completions.
 */
#pragma once

#include "transport/fabric.h"

extern const struct fabric_ops dc_fabric_ops;
