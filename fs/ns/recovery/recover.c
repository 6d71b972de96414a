/* Storing and discarding kept changes, for "s3rdmafs recover". */
#include <stdio.h>
#include <string.h>

#include "ns/inode/invalidate.h"
#include "ns/inode/key_place.h"
#include "ns/inode/name_changes.h"

/*
 * Return: a reference to the inode of the file whose retried commit is the kept change @id; or
 * NULL.
 */
static struct inode *find_waiting(struct ns *ns, const char *id)
{
	LOCK_GUARD(&ns->lock);
	struct inode *inode = ns->retries.queue;

	if (!*id)
		return NULL;
	while (inode && strcmp(inode_state(inode).waiting_id, id) != 0)
		inode = inode->queue_next;
	for (struct ns_file *open = ns->files; open && !inode; open = open->next)
		if (strcmp(inode_state(open->inode).waiting_id, id) == 0)
			inode = open->inode;
	if (inode)
		inode->refs++;
	return inode;
}

/*
 * @key has been stored without going through an inode. Invalidate the first name on its path that
 * is not a known directory: that name may be cached as an older version, or as absent.
 */
static void invalidate_path(struct ns *ns, const char *key)
{
	LOCK_GUARD(&ns->lock);
	struct key_place place;
	struct inode *child;

	key_find_locked(ns, ns->root, key, &place);
	child = place.inode;
	if (child && child->file && !child->frozen && !inode_unsaved_locked(child))
		inode_detach_locked(ns, child);
	name_changes_record_locked(ns, place.dir, place.name, false);
	invalidate_locked(ns, place.dir, place.name);
}

static int take_change(struct ns *ns, const char *id, struct kept **out, struct err *err)
{
	int ret = kept_take(ns->config.cache, id, out);

	if (ret == -ENOENT)
		return err_set(err, ret, "this mount has no such change");
	if (ret == -EBUSY)
		return err_set(err, ret, "another mount is storing it");
	return ret ? err_set(err, ret, "cannot read its note: %s", strerror(-ret)) : 0;
}

/* Store a kept change that the mount is not retrying, and that no inode therefore owns. */
static int store_held_back(struct ns *ns, const char *id, bool replace, struct err *err)
{
	char key[STORE_KEY_MAX + 1];
	struct kept *kept;
	int ret = take_change(ns, id, &kept, err);

	if (ret)
		return ret;
	snprintf(key, sizeof(key), "%s", kept->key);
	ret = kept_store(ns->config.cache, kept, replace, err);
	if (!ret) {
		invalidate_path(ns, key);
		invalidate_wait(ns);
	}
	return ret;
}

static int explain_busy(struct err *err)
{
	return err_set(err, -EBUSY, "a program is changing that file; try again once it is closed");
}

/*
 * If the retry of a waiting file finds that another client has changed the object, the file stops
 * waiting. Its kept change then goes to store_held_back(), which overwrites the other client's
 * object only with @replace.
 */
int ns_store_kept(struct ns *ns, const char *id, bool replace, struct err *err)
{
	struct inode *inode = find_waiting(ns, id);
	int ret;

	if (!inode)
		return store_held_back(ns, id, replace, err);
	ret = file_retry(inode->file, false, err);
	if (ret == -EALREADY && !inode_state(inode).error)
		ret = 0;
	ns_forget(ns, inode, 1);
	if (ret == -EALREADY || ret == -ESTALE)
		return store_held_back(ns, id, replace, err);
	return ret == -EBUSY ? explain_busy(err) : ret;
}

int ns_discard_kept(struct ns *ns, const char *id, struct err *err)
{
	struct inode *inode = find_waiting(ns, id);
	struct kept *kept;
	int ret;

	if (inode) {
		ret = file_discard_waiting(inode->file);
		ns_forget(ns, inode, 1);
		if (ret != -EALREADY)
			return ret ? explain_busy(err) : 0;
	}
	ret = take_change(ns, id, &kept, err);
	if (ret)
		return ret;
	ret = kept_discard(ns->config.cache, kept);
	kept_free(kept);
	return ret ? err_set(err, ret, "cannot remove it: %s", strerror(-ret)) : 0;
}
