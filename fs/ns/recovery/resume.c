/*
 * At start-up, find the files whose commits an earlier mount was still retrying ("waiting" files).
 * Put them back in the inode tree and the retry queue.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "retry.h"

struct waiting_changes {
	struct waiting_change {
		int64_t time;
		char id[KEPT_ID_SIZE];
		struct inode *inode; /* holds a reference; NULL until it is in the tree */
	} * items;
	size_t count;
};

static int add_change(void *context, const char *path, const struct kept *kept, int error)
{
	struct waiting_changes *all = context;
	struct waiting_change *items;

	if (kept->cause != KEPT_OUTAGE)
		return 0;
	items = reallocarray(all->items, all->count + 1, sizeof(*items));
	if (!items)
		return -ENOMEM;
	all->items = items;
	items[all->count] = (struct waiting_change){ .time = kept->time };
	snprintf(items[all->count++].id, KEPT_ID_SIZE, "%s", kept_id(kept));
	return 0;
}

static int by_time(const void *left, const void *right)
{
	const struct waiting_change *a = left, *b = right;

	return (a->time > b->time) - (a->time < b->time);
}

/*
 * Step from the directory *@inode to its child @name, creating the child's inode if need be. The
 * caller's reference moves to the child. -EEXIST: a newer kept change has taken that name.
 */
static int descend_locked(struct ns *ns, struct inode **inode, const char *name, mode_t type)
	REQUIRES(ns_lock)
{
	struct inode *dir = *inode, *child = inode_child_locked(ns, dir, name);
	int ret = 0;

	if (child && (child->file || type != S_IFDIR))
		return -EEXIST;
	if (child)
		child->refs++;
	else
		ret = *name ? inode_add_locked(ns, dir, name, type, NULL, &child) : -EINVAL;
	if (ret)
		return ret;
	inode_put_locked(ns, dir, 1);
	*inode = child;
	return 0;
}

/* Make the inodes for @key. Its directories are assumed to exist; the retry will check that. */
static int add_path(struct ns *ns, const char *key, struct inode **out)
{
	char path[STORE_KEY_MAX + 1], *rest = path;
	LOCK_GUARD(&ns->lock);
	struct inode *inode = ns->root;
	int ret = 0;

	snprintf(path, sizeof(path), "%s", key);
	while (rest && !ret) {
		const char *name = strsep(&rest, "/");

		ret = descend_locked(ns, &inode, name, rest ? S_IFDIR : S_IFREG);
	}
	if (ret)
		inode_put_locked(ns, inode, 1);
	else
		*out = inode;
	return ret;
}

/*
 * Create a waiting file whose contents are @kept. Return: KEPT_OUTAGE on success, when the file in
 * *@out owns @kept; or else the reason why the change must be left for "s3rdmafs recover".
 */
static enum kept_cause adopt_change(struct ns *ns, struct kept *kept, struct inode **out)
{
	struct inode *inode;
	struct file *file;
	int ret;

	if (clock_wall() - kept->time > RETRY_AGE_MAX)
		return KEPT_EXPIRED;
	ret = add_path(ns, kept->key, &inode);
	if (ret)
		return ret == -EEXIST ? KEPT_SUPERSEDED : KEPT_OVERFLOW;
	if (file_create_waiting(ns->config.cache, kept, &file)) {
		ns_forget(ns, inode, 1);
		return KEPT_OVERFLOW;
	}
	file_destroy(inode->file); /* no request is served yet, so nobody has seen it */
	inode->file = file;
	*out = inode;
	return KEPT_OUTAGE;
}

/* A change that cannot be locked belongs to another mount that is still running. */
static void resume(struct ns *ns, struct waiting_change *change)
{
	struct cache *cache = ns->config.cache;
	enum kept_cause cause;
	struct kept *kept;

	if (kept_take(cache, change->id, &kept))
		return;
	cause = kept->cause == KEPT_OUTAGE ? adopt_change(ns, kept, &change->inode) : kept->cause;
	if (change->inode) {
		log_info("\"%s\" was left waiting by an earlier mount, and will be stored",
			 kept->key);
		return;
	}
	if (cause != kept->cause)
		kept_stop_retrying(cache, kept, cause);
	kept_free(kept);
}

void ns_resume(struct ns *ns)
{
	struct waiting_changes all = { 0 };

	kept_scan_ours(ns->config.cache, add_change, &all);
	if (all.count)
		qsort(all.items, all.count, sizeof(*all.items), by_time);
	/*
	 * Go from newest to oldest, so that if a file has two kept changes, the newer is resumed.
	 */
	for (size_t i = all.count; i--;)
		resume(ns, &all.items[i]);

	LOCK_GUARD(&ns->lock);
	for (size_t i = 0; i < all.count; i++) {
		if (!all.items[i].inode)
			continue;
		retry_later_locked(ns, all.items[i].inode);
		inode_put_locked(ns, all.items[i].inode, 1);
	}
	free(all.items);
}
