/*
 * root_marker.h: the attributes of the top directory of a mount that has a prefix.
 *
 * They are stored in the prefix's directory marker. When permissions are enforced, the kernel asks
 * for them on the way to every path, even for `status` and `umount`, which have to work while the
 * store is down. So the marker is read in the background, and a caller waits only briefly.
 *
 * A failure leaves the attributes as they were last read. Until the first success the directory is
 * closed to all but the mount's owner.
 *
 * Threading: any thread, without the namespace's lock.
 */
#pragma once

#include "ns/inode/ns_state.h"

/*
 * If the mount has a key prefix, and its marker was last read more than `ttl` ago, read the marker
 * again. This waits for at most a second.
 */
void root_marker_refresh(struct ns *ns);

/* Read the marker now, and wait as long as the store takes. Return: 0 or the store's error. */
int root_marker_read(struct ns *ns);

/* Wait for a read that is in progress, and free @marker, which may be NULL. */
void root_marker_destroy(struct root_marker *marker);
