/*
 * verify_epoch.h: a random number that changes whenever the cache may have been damaged without a
 * trace in its files' timestamps: after a mount has died, the host has restarted, or the filesystem
 * has been mounted anew. What was verified in an earlier epoch must be verified again.
 *
 * Threading: any thread. These functions take the accounting lock.
 */
#pragma once

#include "disk_private.h"

/* *@out is never 0. From the first call on, the death of this process ends the epoch. */
int verify_epoch_get(struct disk *disk, uint64_t *out);

/* Record that this mount has stopped cleanly. */
void verify_epoch_leave(struct disk *disk);
