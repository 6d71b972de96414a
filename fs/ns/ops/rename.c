/* Renaming: what has to be true of the two names, and what becomes of their inodes. */
#include "base/clock.h"
#include "base/thread.h"
#include "cache/move.h"
#include "dir_marker.h"
#include "ns/lookup/result.h"
#include "rename_tree.h"

struct end {
	const struct visit *dir;
	const char *name;
	struct key key;
	struct inode *inode; /* a reference, or NULL */
};

struct rename {
	struct ns *ns;
	struct end from, to;
	bool replace;
	bool replaced; /* whatever had the new name is gone, even if the rest failed */
};

static void keep_old_directory(const struct rename *rename)
{
	if (rename->from.dir->inode != rename->to.dir->inode)
		marker_keep(rename->from.dir);
}

static int rename_file(struct rename *rename)
{
	struct file *replaced = rename->to.inode ? rename->to.inode->file : NULL;
	struct move move = {
		.cache = rename->ns->config.cache,
		.from = rename->from.key.text,
		.to = rename->to.key.text,
		.file = rename->from.inode->file,
		.replace = rename->replace,
		.expected = "",
		.commit_first = replaced != NULL,
	};
	/* Many stores ignore a condition on a copy, so it is asked first. */
	int ret = rename->replace ? 0 : lookup_check_free(rename->to.dir, rename->to.name);

	if (ret)
		return ret;
	if (rename->from.inode->type == S_IFREG) { /* so a temporary name does not decide it */
		move.old_type = mime_type_of(rename->ns->mime, rename->from.name);
		move.new_type = mime_type_of(rename->ns->mime, rename->to.name);
	}
	keep_old_directory(rename);
	if (replaced) {
		visit_freeze(rename->ns, rename->to.inode);
		move.expected = file_retire_begin(replaced);
	}
	ret = move_copy(&move) ?: move_delete(&move);
	move_end(&move, !ret);
	rename->replaced = move.copied || !ret;
	if (replaced)
		file_retire_end(replaced, rename->replaced);
	return ret;
}

static int survey_both(const struct rename *rename, struct survey *from, struct survey *to)
{
	int ret = marker_survey(rename->to.dir, rename->to.name, to);

	if (ret)
		return ret;
	if (!rename->replace &&
	    (to->is_file || to->has_marker || to->has_entries || to->old_markers))
		return -ESTALE;
	if (to->has_entries)
		return -ENOTEMPTY;
	if (to->is_file && !to->has_marker && !to->old_markers)
		return -ENOTDIR;
	return marker_survey(rename->from.dir, rename->from.name, from);
}

static int rename_directory(struct rename *rename)
{
	struct visit source = { rename->ns, rename->from.inode, rename->from.key };
	struct survey from, to;
	int ret = survey_both(rename, &from, &to);

	if (ret)
		return ret;
	keep_old_directory(rename);
	if (from.old_markers) /* they lie outside it, so it gets one that moves along */
		ret = marker_ensure(&source)
			      ?: marker_remove(rename->from.dir, rename->from.name,
					       from.old_markers);
	ret = ret ?: tree_move(rename->ns, source.inode, &source.key, &rename->to.key);
	rename->replaced = !ret;
	return ret;
}

/* The listings were of other keys, and a copy may have another ETag. */
static void update_directories_locked(struct ns *ns, struct inode *top, bool moved)
{
	for (struct inode *inode = top; inode; inode = inode_walk_locked(top, inode)) {
		if (inode->file)
			continue;
		listing_clear(&ns->listings, &inode->listing);
		if (moved)
			inode_keep_locked(ns, inode);
		else
			inode->seen_at = 0;
	}
}

static void conclude(struct rename *rename, struct new_name *reserved, int result)
{
	const char *new_name = rename->to.name;
	struct inode *inode = rename->from.inode, *new_dir = rename->to.dir->inode;
	struct ns *ns = rename->ns;
	LOCK_GUARD(&ns->lock);
	struct inode *displaced = inode_child_locked(new_dir, new_name);

	if (rename->replaced && displaced)
		inode_detach_locked(ns, displaced);
	if (rename->to.inode) {
		rename->to.inode->unlinked |= !result;
		update_directories_locked(ns, rename->to.inode, false);
		visit_thaw_locked(ns, rename->to.inode);
	}
	update_directories_locked(ns, inode, !result);
	if (!result) {
		news_changed_locked(ns, inode->parent, inode->name, true);
		news_changed_locked(ns, new_dir, new_name, false);
		inode_move_locked(ns, inode, new_dir, reserved);
		inode->seen_at = clock_now();
		inode_keep_locked(ns, inode);
	} else if (result != -ESTALE && result != -ENOTEMPTY) { /* it may exist now all the same */
		drop_name_locked(ns, new_dir, new_name);
	}
	visit_thaw_locked(ns, inode);
}

/* The kernel has made the same checks, but on inodes that may have been superseded since. */
static int check(struct rename *rename)
{
	struct end *from = &rename->from, *to = &rename->to;
	const char *suffix, *rest;
	int ret;

	if (!from->inode ||
	    (to->inode && (!rename->replace || !to->inode->file != !from->inode->file)))
		return -ESTALE;
	suffix = from->inode->file ? "" : "/";
	ret = key_join(rename->ns, &from->dir->key, from->name, suffix, &from->key);
	if (!ret)
		ret = key_join(rename->ns, &to->dir->key, to->name, suffix, &to->key);
	if (ret)
		return ret;
	rest = skip_prefix(to->key.text, from->key.text);
	return rest && (!*rest || *suffix) ? -EINVAL : 0; /* onto itself, or into itself */
}

static int carry_out(struct rename *rename)
{
	struct new_name new_name;
	int ret = check(rename) ?: new_name_init(&new_name, rename->to.name);

	if (ret)
		return ret;
	visit_freeze(rename->ns, rename->from.inode);
	ret = rename->from.inode->file ? rename_file(rename) : rename_directory(rename);
	conclude(rename, &new_name, ret);
	new_name_fini(&new_name);
	return ret;
}

static void end_fini(struct end *end, struct visit *visit, int result)
{
	if (result)
		news_distrust(visit->ns, visit->inode, end->name);
	if (end->inode)
		ns_forget(visit->ns, end->inode, 1);
	visit_end(visit);
}

int ns_rename(struct ns *ns, struct inode *dir, const char *name, struct inode *new_dir,
	      const char *new_name, bool replace)
{
	struct visit visits[2];
	struct rename rename = { .ns = ns,
				 .from = { .dir = &visits[0], .name = name },
				 .to = { .dir = &visits[1], .name = new_name },
				 .replace = replace };
	int ret;

	visit_begin_both(ns, dir, new_dir, visits);
	rename.from.inode = ns_hold(ns, dir, name);
	rename.to.inode = ns_hold(ns, new_dir, new_name);
	ret = carry_out(&rename);
	end_fini(&rename.from, &visits[0], ret);
	end_fini(&rename.to, &visits[1], ret);
	return ret;
}
