/*
 * exclusive_create.h: making O_EXCL hold across nodes from the open, and not only from the commit.
 *
 * A new file is not in the bucket until it is committed, and a lock file may stay open for as long
 * as its lock is held. So its creator takes a lease on the name (transport/lease.h), and keeps that
 * until the object can speak for itself.
 *
 * That costs three round trips, which would double the time that tar takes. So in a run of new
 * files (inode/thread_runs.h), and with commit=background, the commit's condition alone decides.
 */
#pragma once

#include "ns/inode/path_pin.h"

/*
 * Check that @thread may create @name with O_EXCL. Return: 0; -EEXIST; or the store's error. If
 * *@out is NULL on success, the name has not been checked at all.
 */
int exclusive_create_claim(const struct path_pin *dir, const char *name, pid_t thread,
			   struct lease **out);
