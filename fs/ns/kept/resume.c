/* Giving the files that an earlier mount left waiting their names again. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "retry.h"

struct candidates {
	struct candidate {
		int64_t time;
		char id[KEPT_ID_SIZE];
		struct inode *inode; /* a reference, once it has one */
	} * items;
	size_t count;
};

static int add_candidate(void *context, const char *path, const struct kept *kept, int error)
{
	struct candidates *all = context;
	struct candidate *items;

	if (kept->cause != KEPT_OUTAGE)
		return 0;
	items = reallocarray(all->items, all->count + 1, sizeof(*items));
	if (!items)
		return -ENOMEM;
	all->items = items;
	items[all->count] = (struct candidate){ .time = kept->time };
	snprintf(items[all->count++].id, KEPT_ID_SIZE, "%s", kept_id(kept));
	return 0;
}

static int by_time(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return (a->time > b->time) - (a->time < b->time);
}

/* Move the reference *@inode to its child @name. -EEXIST: a later change has taken that. */
static int descend_locked(struct ns *ns, struct inode **inode, const char *name, mode_t type)
{
	struct inode *dir = *inode, *child = inode_child_locked(dir, name);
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

/* The directories are taken on trust. The retry looks whether they are still there. */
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

/* Return: KEPT_OUTAGE if the file has taken @kept; or why it is not to be stored unasked. */
static enum kept_cause give_name(struct ns *ns, struct kept *kept, struct inode **out)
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
	file_destroy(inode->file); /* nothing is served yet, so nobody has seen it */
	inode->file = file;
	*out = inode;
	return KEPT_OUTAGE;
}

/* One that cannot be taken is another mount's, which is still running. */
static void resume(struct ns *ns, struct candidate *candidate)
{
	struct cache *cache = ns->config.cache;
	enum kept_cause cause;
	struct kept *kept;

	if (kept_take(cache, candidate->id, &kept))
		return;
	cause = kept->cause == KEPT_OUTAGE ? give_name(ns, kept, &candidate->inode) : kept->cause;
	if (candidate->inode) {
		log_info("\"%s\" was left waiting by an earlier mount, and will be stored",
			 kept->key);
		return;
	}
	if (cause != kept->cause)
		kept_hold_back(cache, kept, cause);
	kept_free(kept);
}

void ns_resume(struct ns *ns)
{
	struct candidates all = { 0 };

	kept_scan_ours(ns->config.cache, add_candidate, &all);
	if (all.count)
		qsort(all.items, all.count, sizeof(*all.items), by_time);
	for (size_t i = all.count; i--;) /* of two changes to one file, the later has its name */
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
