#include "setattr.h"

#include "dir_marker.h"
#include "ns/inode/stat.h"
#include "ns/lookup/revalidate.h"
#include "ns/lookup/root_marker.h"

/* A directory that has been removed, or cannot have a marker, keeps the change in memory only. */
static int edit_directory(const struct path_pin *pin, struct meta_edit edit)
{
	struct inode *dir = pin->inode;
	struct fields meta = { 0 }, old = { 0 };
	struct ns *ns = pin->ns;
	bool stored;
	int ret;

	LOCK(&ns->lock);
	ret = fields_copy(&old, &dir->meta)
		      ?: meta_apply(&old, edit, stat_marker_time_locked(ns, dir), &meta);
	stored = can_have_marker(ns, dir) && dir->attached;
	if (!ret && !stored)
		fields_move(&dir->meta, &meta);
	UNLOCK(&ns->lock);
	if (!ret && stored)
		ret = marker_store(pin, &meta, &old);
	fields_free(&meta);
	fields_free(&old);
	return ret == -EALREADY ? 0 : ret;
}

/* The journal reads a marker's metadata again when it sends the change. */
static bool may_skip_fetch(struct ns *ns, const struct inode *inode)
{
	LOCK_GUARD(&ns->lock);

	return commits_in_background(ns) && !inode->file && inode->attached && inode->has_marker &&
	       inode->meta_at > inode->forgotten_at && ttl_left(ns, inode->meta_at);
}

/*
 * Fetch the current metadata first, so as not to overwrite another client's change to it. Such a
 * change leaves the ETag the same, so If-Match would not detect it.
 */
int attrs_edit(struct ns *ns, struct inode *inode, struct meta_edit edit)
{
	PIN_PATH(pin, ns, inode);
	int ret = 0;

	if (!may_skip_fetch(ns, inode))
		ret = is_prefix_root(ns, inode) ? root_marker_read(ns)
						: revalidate_before_change(&pin);
	if (ret)
		return ret;
	return inode->file ? file_edit_meta(inode->file, edit) : edit_directory(&pin, edit);
}

/*
 * An object that has no access time shows its mtime instead. Return: whether @wanted only repeats
 * those two times, as rsync does for each directory that it has changed. That is not worth a
 * request.
 */
static bool repeats_shown_times(const struct fields *meta, const struct attrs *wanted)
{
	struct attrs stored;

	meta_read(meta, false, &stored);
	return (stored.known & (ATTR_ATIME | ATTR_MTIME)) == ATTR_MTIME &&
	       (wanted->known & ATTR_MTIME) && !timespec_compare(wanted->mtime, stored.mtime) &&
	       !timespec_compare(wanted->atime, stored.mtime);
}

static int set_attrs(struct fields *meta, const void *arg)
{
	struct attrs wanted = *(const struct attrs *)arg;

	if (repeats_shown_times(meta, &wanted))
		wanted.known &= ~ATTR_ATIME;
	if (wanted.type != S_IFDIR && (wanted.known & (ATTR_UID | ATTR_GID)))
		meta_drop_set_id(meta);
	meta_write(meta, &wanted);
	return 0;
}

bool ns_is_being_written(struct inode *inode)
{
	return inode_state(inode).at_work;
}

int ns_setattr(struct ns *ns, struct inode *inode, const struct attrs *wanted)
{
	struct attrs typed = *wanted;
	int ret;

	if (!wanted->known || !ns->config.attrs)
		return 0;
	typed.type = inode->type;
	ret = attrs_edit(ns, inode, (struct meta_edit){ set_attrs, &typed });
	/* An explicit mtime overrides the time of our last change in a directory. */
	if (!ret && (wanted->known & ATTR_MTIME)) {
		LOCK_GUARD(&ns->lock);
		inode->modified_at = (struct timespec){ 0 };
	}
	return ret;
}
