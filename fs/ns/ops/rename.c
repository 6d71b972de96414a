/*
 * Renaming a file or directory: checking both names, and updating their inodes afterwards. The
 * objects themselves are moved by cache/rename.h for a file, and rename_tree.h for a directory.
 */
#include <stdlib.h>
#include <string.h>

#include "background.h"
#include "cache/rename.h"
#include "dir_marker.h"
#include "mime.h"
#include "ns/inode/invalidate.h"
#include "ns/inode/name_changes.h"
#include "ns/inode/thread_runs.h"
#include "ns/locks/flock_rename.h"
#include "ns/lookup/create_check.h"
#include "ns/lookup/result.h"
#include "rename_tree.h"

/* The source or the target of a rename. */
struct rename_side {
	const struct path_pin *dir;
	const char *name;
	struct ns_key key;
	struct inode *inode; /* holds a reference; NULL if the name has no inode */
};

struct rename_op {
	struct ns *ns;
	struct rename_side from, to;
	bool replace;
	bool replaced; /* the old target is gone, even if the rename then failed */
};

static void preserve_source_dir(const struct rename_op *rename)
{
	if (rename->from.dir->inode != rename->to.dir->inode)
		marker_preserve_dir(rename->from.dir);
}

static int rename_file(struct rename_op *rename)
{
	struct file *replaced = rename->to.inode ? rename->to.inode->file : NULL;
	struct move move = {
		.cache = rename->ns->config.cache,
		.from = rename->from.key.text,
		.to = rename->to.key.text,
		.file = rename->from.inode->file,
		.replace = rename->replace,
		.method = MOVE_BY_RENAME,
		.expected = "",
		.commit_first = replaced != NULL,
	};
	/* Many stores ignore If-None-Match on a copy, so check first that the name is free. */
	int ret = rename->replace ? 0 : create_check_name(rename->to.dir, rename->to.name);

	if (ret)
		return ret;
	/*
	 * Update the content type to match the new name, because files are often written under a
	 * temporary name and then renamed.
	 */
	if (rename->from.inode->type == S_IFREG) {
		move.old_type = mime_type_of(rename->ns->mime, rename->from.name);
		move.new_type = mime_type_of(rename->ns->mime, rename->to.name);
	}
	preserve_source_dir(rename);
	if (replaced) {
		path_freeze(rename->ns, rename->to.inode);
		move.expected = file_unlink_begin(replaced);
	}
	ret = move_copy(&move) ?: move_delete(&move);
	move_end(&move, !ret);
	rename->replaced = move.copied || !ret;
	if (replaced)
		file_unlink_end(replaced, rename->replaced);
	return ret;
}

static int probe_both(const struct rename_op *rename, struct dir_probe *from, struct dir_probe *to)
{
	int ret = marker_probe(rename->to.dir, rename->to.name, to);

	if (ret)
		return ret;
	if (!rename->replace &&
	    (to->is_file || to->has_marker || to->has_entries || to->old_markers))
		return -ESTALE;
	if (to->has_entries)
		return -ENOTEMPTY;
	if (to->is_file && !to->has_marker && !to->old_markers)
		return -ENOTDIR;
	return marker_probe_for_removal(rename->from.dir, rename->from.name, from);
}

static int rename_directory(struct rename_op *rename)
{
	struct path_pin source = { rename->ns, rename->from.inode, rename->from.key };
	struct dir_probe from, to;
	int ret = probe_both(rename, &from, &to);

	if (ret)
		return ret;
	preserve_source_dir(rename);
	/*
	 * Old-style markers ("name", "name_$folder$") are not under the prefix "name/", so they
	 * would not be moved. Replace them by a "name/" marker first.
	 */
	if (from.old_markers)
		ret = marker_ensure(&source)
			      ?: marker_remove(rename->from.dir, rename->from.name,
					       from.old_markers);
	ret = ret ?: rename_tree(rename->ns, source.inode, &source.key, &rename->to.key);
	rename->replaced = !ret;
	return ret;
}

/*
 * Drop the cached listings at and below @top: they list the old keys, and a copied object may have
 * a different ETag. If @moved is set, the directories are retained, so that they keep their inode
 * numbers. Otherwise they must be looked up again.
 */
static void update_directories_locked(struct ns *ns, struct inode *top, bool moved)
	REQUIRES(ns_lock)
{
	for (struct inode *inode = top; inode; inode = inode_walk_locked(top, inode)) {
		if (inode->file)
			continue;
		listing_clear(&ns->listings, &inode->listing);
		if (moved)
			inode_retain_locked(ns, inode);
		else
			inode->validated_at = 0;
	}
}

/* Record the outcome in the tree. On success, the renamed inode takes ownership of @name_copy. */
static void update_inodes(struct rename_op *rename, char *name_copy, int result)
{
	const char *new_name = rename->to.name;
	struct inode *inode = rename->from.inode, *new_dir = rename->to.dir->inode;
	struct ns *ns = rename->ns;
	LOCK_GUARD(&ns->lock);
	struct inode *displaced = inode_child_locked(ns, new_dir, new_name);

	if (rename->replaced && displaced)
		inode_detach_locked(ns, displaced);
	if (rename->to.inode) {
		rename->to.inode->unlinked |= !result;
		update_directories_locked(ns, rename->to.inode, false);
		path_thaw_locked(ns, rename->to.inode);
	}
	update_directories_locked(ns, inode, !result);
	if (!result) {
		name_changes_record_locked(ns, inode->parent, inode->name, true);
		if (displaced)
			name_changes_record_locked(ns, new_dir, new_name, true);
		name_changes_record_locked(ns, new_dir, new_name, false);
		inode_move_locked(ns, inode, new_dir, name_copy);
		thread_run_note_renamed_locked(ns, inode);
		inode->renamed_at = clock_wall();
		inode->validated_at = clock_now();
		inode_retain_locked(ns, inode);
	} else if (result != -ESTALE && result != -ENOTEMPTY) {
		/* The rename failed part of the way, so the new name may exist all the same. */
		invalidate_locked(ns, new_dir, new_name);
	}
	path_thaw_locked(ns, inode);
}

/* The kernel has made the same checks, but the inodes may have been replaced since. */
static int check_and_make_keys(struct rename_op *rename)
{
	struct rename_side *from = &rename->from, *to = &rename->to;
	const char *suffix;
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
	return *suffix && skip_prefix(to->key.text, from->key.text) ? -EINVAL : 0; /* into itself */
}

static int run_rename(struct rename_op *rename)
{
	struct background_rename queued = { .inode = rename->from.inode,
					    .from = rename->from.key.text,
					    .to = rename->to.key.text };
	int ret = check_and_make_keys(rename) ?: check_not_fenced(rename->ns);
	struct flock_moves locks;
	char *name_copy;

	if (ret)
		return ret;
	/* Allocate now, as nothing may fail once the objects have been moved. */
	name_copy = strdup(rename->to.name);
	if (!name_copy)
		return -ENOMEM;
	path_freeze(rename->ns, rename->from.inode);
	background_rename_begin(rename->ns, &queued);
	ret = flock_rename_begin(rename->ns, queued.from, queued.to, &locks);
	if (!ret)
		ret = rename->from.inode->file ? rename_file(rename) : rename_directory(rename);
	flock_rename_end(rename->ns, &locks, queued.to, !ret);
	update_inodes(rename, name_copy, ret);
	background_rename_end(rename->ns, &queued);
	if (ret)
		free(name_copy);
	return ret;
}

/*
 * The kernel deals with rename(x, x) by itself, unless another client replaces x between its two
 * lookups of the name. It then gives the name back to the inode that it found first.
 */
static int rename_onto_itself(const struct rename_op *rename)
{
	LOCK_GUARD(&rename->ns->lock);

	if (!rename->replace)
		return -EEXIST;
	invalidate_locked(rename->ns, rename->to.dir->inode, rename->to.name);
	return 0;
}

static void side_fini(struct rename_side *side, struct path_pin *pin, int result)
{
	if (result)
		lookup_distrust(pin->ns, pin->inode, side->name);
	if (side->inode)
		ns_forget(pin->ns, side->inode, 1);
	path_unpin(pin);
}

int ns_rename(struct ns *ns, struct inode *dir, const char *name, struct inode *new_dir,
	      const char *new_name, bool replace)
{
	struct path_pin pins[2];
	struct rename_op rename = { .ns = ns,
				    .from = { .dir = &pins[0], .name = name },
				    .to = { .dir = &pins[1], .name = new_name },
				    .replace = replace };
	int ret;

	path_pin_both(ns, dir, new_dir, pins);
	rename.from.inode = ns_hold(ns, dir, name);
	rename.to.inode = ns_hold(ns, new_dir, new_name);
	if (strcmp(name, new_name) == 0 && strcmp(pins[0].key.text, pins[1].key.text) == 0)
		ret = rename_onto_itself(&rename);
	else
		ret = run_rename(&rename);
	side_fini(&rename.from, &pins[0], ret);
	side_fini(&rename.to, &pins[1], ret);
	return ret;
}
