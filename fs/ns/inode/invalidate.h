/*
 * invalidate.h: making the kernel drop what it has cached about a name or an inode.
 *
 * The call goes to the function given to ns_set_invalidator(). It runs on the namespace's "drop"
 * thread, because the kernel may block the invalidation until a request in the same directory has
 * been answered.
 */
#pragma once

#include "ns_state.h"

/*
 * Queue the invalidation of @name in the directory @inode; or, if @name is empty, of the attributes
 * and pages of @inode. If memory is short, nothing is queued, and the kernel keeps its copy until
 * that expires.
 */
void invalidate_locked(struct ns *ns, struct inode *inode, const char *name) REQUIRES(ns_lock);

/*
 * Invalidate at once. The caller must be on the "drop" thread. Here a NULL @name stands for @inode
 * itself. The lock is released during the call.
 */
void invalidate_now_locked(struct ns *ns, struct inode *inode, const char *name) REQUIRES(ns_lock);

/* The same, for NS_DROP_TAIL. */
void invalidate_tail_locked(struct ns *ns, struct inode *inode, struct ns_tail tail)
	REQUIRES(ns_lock);

/*
 * Queue the expiry of the inode's name and attributes (NS_EXPIRE). This cannot fail. It is done
 * once
 * @ns->expiry.done has reached the present @ns->expiry.queued.
 */
void invalidate_expire_locked(struct ns *ns, struct inode *inode) REQUIRES(ns_lock);

/*
 * Expire the attributes of @count inodes at once, on this thread. The lock is released meanwhile.
 * The inodes need no references.
 */
void invalidate_attrs_locked(struct ns *ns, struct inode *const *inodes, size_t count)
	REQUIRES(ns_lock);

/* Wait for all the invalidations that have been queued so far. */
void invalidate_wait(struct ns *ns);
