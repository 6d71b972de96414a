/* Making and removing names. A directory is kept in the store by a marker: an empty "name/". */
#include "base/clock.h"
#include "base/thread.h"
#include "inode.h"

/* @op is PUT, for a marker, or DELETE. Both succeed if they find the work done already. */
static int call_on_key(struct ns *ns, enum store_op op, const char *key)
{
	/* Another tool's marker may hold its directory's attributes. */
	struct store_req req = { .op = op, .key = key, .if_absent = op == STORE_PUT };
	int ret = store_call(ns->config.store, &req);

	ret = ret == (op == STORE_PUT ? -ESTALE : -ENOENT) ? 0 : store_report(&req);
	store_req_fini(&req);
	return ret;
}

int ns_mkdir(struct ns *ns, struct inode *dir, const char *name, struct ns_entry *out)
{
	struct news news = { .kind = NEWS_DIR, .has_marker = true };
	struct inode *inode;
	struct key key;
	int ret = inode_key(ns, dir, name, true, &key);

	if (!ret)
		ret = call_on_key(ns, STORE_PUT, key.text);
	if (ret)
		return ret;

	LOCK_GUARD(&ns->lock);
	news.asked_at = dir->horizon = clock_now();
	ret = inode_learn_locked(ns, dir, name, &news, &inode);
	if (!ret)
		inode_describe_locked(ns, inode, out);
	return ret;
}

/*
 * A directory that another tool made has no marker, and would vanish with its last entry, under
 * the feet of "rm -r". Failing to prevent that is no reason to refuse the removal.
 */
static void keep_directory(struct ns *ns, struct inode *dir)
{
	bool had_marker;

	pthread_mutex_lock(&ns->lock);
	had_marker = dir->has_marker;
	dir->has_marker = true;
	pthread_mutex_unlock(&ns->lock);
	if (!had_marker)
		call_on_key(ns, STORE_PUT, dir->key);
}

/* Return: the inode under @name, with a reference, or NULL. */
static struct inode *hold_child(struct ns *ns, struct inode *dir, const char *name)
{
	LOCK_GUARD(&ns->lock);
	struct inode *inode = inode_child_locked(dir, name);

	if (inode)
		inode->refs++;
	return inode;
}

/* Drop the reference to @held, if any. If @result is 0, the name is gone. Return: @result. */
static int end_removal(struct ns *ns, struct inode *dir, const char *name, struct inode *held,
		       int result)
{
	LOCK_GUARD(&ns->lock);
	struct inode *current = inode_child_locked(dir, name);

	if (!result) {
		dir->horizon = clock_now();
		if (current)
			inode_detach_locked(ns, current);
		if (held)
			held->unlinked = true;
	}
	if (held)
		inode_put_locked(ns, held, 1);
	return result;
}

int ns_unlink(struct ns *ns, struct inode *dir, const char *name)
{
	struct inode *inode;
	struct key key;
	int ret = inode_key(ns, dir, name, false, &key);

	if (ret)
		return ret;
	keep_directory(ns, dir);
	inode = hold_child(ns, dir, name);
	if (inode)
		ret = inode->file ? file_remove(inode->file) : -EISDIR;
	else
		ret = call_on_key(ns, STORE_DELETE, key.text);
	return end_removal(ns, dir, name, inode, ret);
}

static bool has_unsaved_child(struct ns *ns, struct inode *dir)
{
	LOCK_GUARD(&ns->lock);

	for (struct inode *child = dir->children; child; child = child->by_name.next)
		if (inode_unsaved_locked(child))
			return true;
	return false;
}

static int check_empty_in_store(struct ns *ns, const char *key)
{
	struct store_req list = { .op = STORE_LIST, .key = key, .max_keys = 2 };
	const struct store_page *page = &list.reply.page;
	int ret = store_call(ns->config.store, &list);

	/* Names are in order, so if any is more than the marker's "", the last one is. */
	while (!ret) {
		if (page->count && *page->entries[page->count - 1].name)
			ret = -ENOTEMPTY;
		else if (page->next)
			ret = store_next_page(ns->config.store, &list);
		else
			break;
	}
	store_report(&list);
	store_req_fini(&list);
	return ret;
}

int ns_rmdir(struct ns *ns, struct inode *dir, const char *name)
{
	struct inode *inode;
	struct key key;
	int ret = inode_key(ns, dir, name, true, &key);

	if (ret)
		return ret;
	inode = hold_child(ns, dir, name);
	if (inode && inode->file)
		ret = -ENOTDIR;
	else if (inode && has_unsaved_child(ns, inode))
		ret = -ENOTEMPTY;
	else
		ret = check_empty_in_store(ns, key.text);
	if (!ret) {
		keep_directory(ns, dir);
		ret = call_on_key(ns, STORE_DELETE, key.text);
	}
	return end_removal(ns, dir, name, inode, ret);
}
