/*
 * The dc fabric: cuObject's dialect. One DC target serves all blocks and all servers, which need
 * no connection to it. We post no work, and see no completion.
 */
#pragma once

#include "transport/fabric.h"

extern const struct fabric_ops dc_fabric_ops;
