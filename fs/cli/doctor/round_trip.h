/* round_trip.h: the checks that move real data by the chosen transport, and compare every byte. */
#pragma once

#include "doctor.h"

/*
 * Write and read back objects whose parts are as large as a mount's. If we may not write, read an
 * existing object instead.
 */
bool check_round_trip(struct doctor *doctor);

/*
 * Check that RDMA transfers still work after a fence, which revokes the access that old tokens give
 * to the memory.
 */
bool check_fence(struct doctor *doctor);
