/* round_trip.h: the checks that move real data by the chosen transport, and compare every byte. */
#pragma once

#include "doctor.h"

/* Write and read back objects of full-sized parts. If we may not write, read an existing one. */
bool check_round_trip(struct doctor *doctor);

/* Check that transfers by token still work after their memory has been fenced. */
bool check_fence(struct doctor *doctor);
