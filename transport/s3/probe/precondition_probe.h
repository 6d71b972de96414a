/*
 * precondition_probe.h: finds out whether the store enforces a kind of conditional write.
 *
 * Before the first write of each kind, the probe makes two such writes to a scratch key: one whose
 * condition is true, which should succeed, and one whose condition is false, which should fail.
 *
 * Threading: any thread that may sleep.
 */
#pragma once

#include "s3/request/call.h"

/*
 * Decide how the condition of @req, if it has one, is sent and enforced. If that kind of condition
 * is due to be probed, this runs the probe first, and so blocks on the store.
 */
struct s3_precondition s3_plan_precondition(struct s3 *s3, const struct store_req *req);

/* See @prove_conditions in struct store. */
int s3_prove_conditions(struct s3 *s3, struct err *err);
