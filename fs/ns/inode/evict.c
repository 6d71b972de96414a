#include "evict.h"

#include <string.h>

#include "invalidate.h"

/*
 * Try to evict the least recently used inode. Evictable or not, the inode moves to the end of the
 * LRU list, so that the next call tries another. Return: whether the inode was evictable.
 */
static bool evict_oldest_locked(struct ns *ns) REQUIRES(ns_lock)
{
	struct inode *inode = ns->all, *dir = inode->parent;
	bool idle = inode->file && inode->attached && !inode->opens && !inode->frozen;
	bool retained_dir = !inode->file && inode->retained;
	char name[NAME_MAX + 1];

	inode_use_locked(ns, inode);
	inode_unretain_locked(ns, inode);
	if (idle) {
		stpcpy(name, inode->name);
		dir->refs++;
		invalidate_now_locked(ns, dir, name);
		inode_put_locked(ns, dir, 1);
	}
	inode_put_locked(ns, inode, 1);
	return idle || retained_dir;
}

/*
 * The kernel sends FORGET only some time after a name is dropped, so @ns->evictable lags behind.
 * @excess therefore counts an inode as gone as soon as its name is dropped.
 */
static void evict(struct work *work)
{
	struct ns *ns = container_of(work, struct ns, eviction.work);
	size_t goal = ns->config.files_max - ns->config.files_max / EVICTION_SHARE;
	LOCK_GUARD(&ns->lock);
	size_t excess = ns->evictable - MIN(ns->evictable, goal);

	ns->eviction.queued = false;
	ns->eviction.added = 0;
	for (size_t left = ns->count; left && excess && ns->evictable > goal && ns->drop.call;
	     left--)
		excess -= evict_oldest_locked(ns);
}

bool evict_is_behind(struct ns *ns)
{
	LOCK_GUARD(&ns->lock);

	return ns->eviction.queued &&
	       ns->evictable > ns->config.files_max + ns->config.files_max / EVICTION_SHARE;
}

void evict_init(struct ns *ns)
{
	ns->eviction.work.run = evict;
}
