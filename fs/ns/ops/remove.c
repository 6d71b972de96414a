/* Making and removing directories, and removing files. */
#include "base/clock.h"
#include "base/thread.h"
#include "dir_marker.h"
#include "ns/inode/stat.h"
#include "ns/lookup/create_check.h"
#include "ns/lookup/result.h"

static int add_directory(const struct visit *dir, const char *name, struct news *news,
			 struct ns_entry *out)
{
	LOCK_GUARD(&dir->ns->lock);
	struct inode *inode;
	int ret;

	news_changed_locked(dir->ns, dir->inode, name, false);
	news->asked_at = clock_now();
	ret = news_learn_locked(dir->ns, dir->inode, name, news, &inode);
	if (!ret)
		attrs_describe_locked(dir->ns, inode, out);
	return ret == -EAGAIN ? -ESTALE : ret;
}

/* Of several nodes that make one directory, one succeeds. The others' kernels then find it. */
int ns_mkdir(struct ns *ns, struct inode *dir, const char *name, const struct ns_maker *maker,
	     struct ns_entry *out)
{
	struct news news = { .kind = NEWS_DIR, .has_marker = true, .has_meta = true };
	VISIT(visit, ns, dir);
	struct key key;
	int64_t free_at = 0;
	int ret = key_join(ns, &visit.key, name, "/", &key);

	if (!ret)
		ret = vacancy_for_dir(&visit, name, &free_at);
	if (!ret)
		ret = attrs_for_new(&visit, name, S_IFDIR, maker, &news.meta);
	if (!ret)
		ret = marker_put(ns, key.text, &news.meta, true);
	if (!ret)
		ret = add_directory(&visit, name, &news, out);
	else
		news_distrust(ns, dir, name);
	if (!ret && free_at)
		vacancy_begin_filling(ns, out->inode, key.text, free_at);
	fields_free(&news.meta);
	return ret;
}

/* Drop the reference to @held, if any. If @result is 0, the name is gone. Return: @result. */
static int end_removal(struct ns *ns, struct inode *dir, const char *name, struct inode *held,
		       int result)
{
	LOCK_GUARD(&ns->lock);
	struct inode *current = inode_child_locked(dir, name);

	if (!result) {
		if (current)
			inode_detach_locked(ns, current);
		if (held)
			held->unlinked = true;
		news_changed_locked(ns, dir, name, true);
	}
	if (held) {
		visit_thaw_locked(ns, held);
		inode_put_locked(ns, held, 1);
	}
	return result;
}

int ns_unlink(struct ns *ns, struct inode *dir, const char *name)
{
	VISIT(visit, ns, dir);
	struct inode *inode;
	struct key key;
	int ret = key_join(ns, &visit.key, name, "", &key);

	if (ret)
		return ret;
	marker_keep(&visit);
	inode = ns_hold(ns, dir, name);
	if (inode && inode->file) {
		visit_freeze(ns, inode);
		ret = file_remove(inode->file);
	} else {
		ret = inode ? -EISDIR : store_unlink(ns->config.store, key.text, "");
	}
	return end_removal(ns, dir, name, inode, ret);
}

int ns_rmdir(struct ns *ns, struct inode *dir, const char *name)
{
	VISIT(visit, ns, dir);
	struct inode *inode = ns_hold(ns, dir, name);
	struct survey survey;
	int ret = inode && inode->file ? -ENOTDIR : marker_survey(&visit, name, &survey);

	if (!ret && survey.has_entries)
		ret = -ENOTEMPTY;
	if (!ret) {
		marker_keep(&visit);
		ret = marker_remove(&visit, name, MARKER_SLASH | survey.old_markers);
	}
	return end_removal(ns, dir, name, inode, ret);
}
