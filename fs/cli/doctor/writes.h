/*
 * writes.h: the checks that the store accepts writes, enforces their preconditions, and so can keep
 * locks. They use only HTTP.
 */
#pragma once

#include "doctor.h"

/* Write, read and delete a small object. On success, @doctor->writable is set. */
bool check_write(struct doctor *doctor);

/* Find out which of If-Match and If-None-Match the store enforces. */
bool check_conditions(struct doctor *doctor);

/* Take a lease and give it back. A mount works without them, so this never fails. */
bool check_locks(struct doctor *doctor);
