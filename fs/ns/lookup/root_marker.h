/*
 * root.h: the attributes of the top directory of a mount that has a prefix.
 *
 * They are in the prefix's marker, as any directory's are in its own. But with modes enforced the
 * kernel asks for them on the way to everything, even to `status` and `umount`, which have to work
 * while the store is down. So the marker is read in the background, and a caller waits only
 * briefly.
 *
 * A failure leaves the attributes as they were last read. Until the first success the directory is
 * closed to all but the mount's owner.
 *
 * Threading: any thread, without the namespace's lock.
 */
#pragma once

#include "ns/inode/inode.h"

/* Read the marker again, if there is a prefix and `ttl` has passed. Waits for at most a second. */
void root_marker_refresh(struct ns *ns);

/* Read it now, and wait for as long as the store takes. Return: 0 or the store's error. */
int root_marker_read(struct ns *ns);

void root_marker_destroy(struct root_marker *marker); /* may be NULL; waits for its request */
