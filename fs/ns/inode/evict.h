/*
 * evict.h: keeping the number of inodes within a bound.
 *
 * An inode lives for as long as the kernel refers to it. So to evict the least recently used files,
 * we ask the kernel to drop their names. Directories are left to the kernel's own reclaim: one may
 * be a program's working directory, or have a mount on it, and dropping its name would cut the
 * program or the mount off from the tree.
 */
#pragma once

#include "ns_state.h"

/* Set up the background work, which inode.c queues when there are too many inodes. */
void evict_init(struct ns *ns);

/*
 * Whether inodes are being made faster than they are evicted. Whoever makes one should then slow
 * down, but must not wait: the kernel may hold a lock for that request which the eviction needs.
 */
bool evict_is_behind(struct ns *ns);
