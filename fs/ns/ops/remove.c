/* Removing files and directories: unlink and rmdir. */
#include "dir_marker.h"
#include "ns/inode/name_changes.h"
#include "ns/inode/thread_runs.h"
#include "ns/locks/flock_table.h"

/*
 * Update the tree if the removal succeeded, which @result says. Then thaw and release @held, the
 * inode that had the name when the removal began, if any. Return: @result.
 */
static int end_removal(struct ns *ns, struct inode *dir, const char *name, struct inode *held,
		       int result)
{
	LOCK_GUARD(&ns->lock);
	struct inode *current = inode_child_locked(ns, dir, name);

	if (!result) {
		if (current)
			inode_detach_locked(ns, current);
		if (held) {
			held->unlinked = true;
			thread_run_note_unlinked_locked(ns, held);
		}
		name_changes_record_locked(ns, dir, name, true);
	}
	if (held) {
		path_thaw_locked(ns, held);
		inode_put_locked(ns, held, 1);
	}
	return result;
}

int ns_unlink(struct ns *ns, struct inode *dir, const char *name)
{
	PIN_PATH(pin, ns, dir);
	struct inode *inode;
	struct ns_key key;
	int ret = key_join(ns, &pin.key, name, "", &key);

	if (ret)
		return ret;
	marker_preserve_dir(&pin);
	inode = ns_hold(ns, dir, name);
	if (inode && inode->file) {
		path_freeze(ns, inode);
		ret = file_remove(inode->file);
	} else {
		ret = inode ? -EISDIR : store_unlink(ns->config.store, key.text, "");
	}
	if (!ret)
		flock_table_unlink(ns, key.text);
	return end_removal(ns, dir, name, inode, ret);
}

int ns_rmdir(struct ns *ns, struct inode *dir, const char *name)
{
	PIN_PATH(pin, ns, dir);
	struct inode *inode = ns_hold(ns, dir, name);
	struct dir_probe probe;
	int ret = inode && inode->file ? -ENOTDIR : marker_probe_for_removal(&pin, name, &probe);

	if (!ret && probe.has_entries)
		ret = -ENOTEMPTY;
	if (!ret) {
		marker_preserve_dir(&pin);
		ret = marker_remove(&pin, name, MARKER_SLASH | probe.old_markers);
	}
	return end_removal(ns, dir, name, inode, ret);
}
