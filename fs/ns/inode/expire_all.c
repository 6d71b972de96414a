#include "expire_all.h"

#include <stdlib.h>

#include "invalidate.h"

/* Another program's slow call can keep a directory locked for long. */
#define NAMES_WAIT_MAX SEC

/*
 * The inodes that have been used since @since are the last of the LRU list. Return: how many there
 * are. If @out is given, they are put there, and their names are queued for expiry.
 */
static size_t gather_locked(struct ns *ns, int64_t since, struct inode **out) REQUIRES(ns_lock)
{
	size_t count = 0;

	for (struct inode *inode = ns->all->prev; count < ns->count && inode->used_at >= since;
	     inode = inode->prev, count++) {
		if (out) {
			out[count] = inode;
			invalidate_expire_locked(ns, inode);
		}
	}
	return count;
}

/* Return: the ticket of the names' expiry. */
static uint64_t expire(struct ns *ns, enum expire_mode mode)
{
	LOCK_GUARD(&ns->lock);
	int64_t now = clock_now(), since = MAX(now - ns->config.ttl, ns->kernel_expired_at);
	struct inode **used = calloc(gather_locked(ns, since, NULL) + 1, sizeof(struct inode *));

	ns->expired_at = ns->listings.expired_at = now;
	if (mode != EXPIRE_FOUND_LATER)
		ns->missing_expired_at = now;
	if (used) {
		invalidate_attrs_locked(ns, used, gather_locked(ns, since, used));
		ns->kernel_expired_at = MAX(ns->kernel_expired_at, now);
	}
	free(used);
	return ns->expiry.queued;
}

void expire_all(struct ns *ns, enum expire_mode mode)
{
	uint64_t ticket;

	if (ns->config.ttl == FOREVER)
		return;
	ticket = expire(ns, mode);
	if (mode == EXPIRE_AND_WAIT)
		ns_await_refresh(ns, ticket, clock_now() + NAMES_WAIT_MAX);
}
