#include "result.h"

#include <string.h>

#include "ns/inode/dir_names.h"
#include "ns/inode/name_changes.h"

int lookup_distrust(struct ns *ns, struct inode *dir, const char *name)
{
	LOCK_GUARD(&ns->lock);
	struct inode *inode = inode_child_locked(ns, dir, name);

	if (inode)
		inode->validated_at = 0;
	name_changes_outdate_locked(ns, dir, name, clock_now());
	return -ESTALE;
}

bool type_needs_metadata(const struct ns *ns, uint64_t size)
{
	return ns->config.attrs && size < PATH_MAX;
}

/*
 * An empty object whose metadata calls it a directory is a marker in the old style. An object that
 * has bytes is never a directory or a special file, since nobody could read them.
 */
mode_t result_type(const struct ns *ns, const struct lookup_result *result)
{
	struct attrs attrs;

	if (result->kind == NAME_DIR)
		return S_IFDIR;
	if (!type_needs_metadata(ns, result->object.size))
		return S_IFREG;
	meta_read(&result->meta, false, &attrs);
	if (type_is_device(attrs.type) && ns->config.hide_devices)
		return S_IFREG;
	return attrs.type != S_IFLNK && result->object.size ? S_IFREG : attrs.type;
}

/* The kernel takes a device number only once, so another number needs another inode. */
static uint32_t device_of(mode_t type, const struct lookup_result *result)
{
	struct attrs attrs = { 0 };

	if (type_is_device(type))
		meta_read(&result->meta, false, &attrs);
	return attrs.device;
}

void result_from_head(const struct ns *ns, struct head_result *head, bool of_marker,
		      struct lookup_result *out)
{
	*out = (struct lookup_result){ .asked_at = head->asked_at, .has_meta = true };
	if (head->result)
		return;
	out->kind = of_marker ? NAME_DIR : NAME_FILE;
	out->has_marker = of_marker;
	out->object = head->object;
	stpcpy(out->version_id, head->version_id);
	out->meta_is_listed = head->listed;
	fields_move(&out->meta, &head->meta);
	if (!of_marker && result_type(ns, out) == S_IFDIR) {
		out->kind = NAME_DIR;
		out->has_bare_key = true;
	}
}

static bool has_complete_marker_locked(const struct inode *dir) REQUIRES(ns_lock)
{
	return dir->meta_at && !dir->meta_is_listed;
}

bool result_meta_fits_locked(const struct inode *inode, const struct lookup_result *result)
{
	struct file_state state;

	if (!result->meta_is_listed)
		return true;
	if (!inode->file)
		return !has_complete_marker_locked(inode) ||
		       store_meta_hash(&inode->meta) == store_meta_hash(&result->meta);
	state = inode_state(inode);
	/* Another version gets an inode of its own. */
	if (strcmp(state.etag, result->object.etag) != 0)
		return true;
	/* If the same bytes are stored again, only the object's time changes. */
	return (state.stored_at || state.mtime.tv_sec == result->object.mtime) &&
	       (!state.has_meta || file_meta_hash(inode->file) == store_meta_hash(&result->meta));
}

/* Complete metadata replaces listed metadata even if it is older, since a change may need it. */
void result_apply_marker_locked(struct inode *dir, struct lookup_result *result)
{
	bool completes = dir->meta_is_listed && !result->meta_is_listed;

	if (!result->has_meta || (result->asked_at < dir->meta_at && !completes) ||
	    !result_meta_fits_locked(dir, result))
		return;
	dir_names_note_marker_locked(dir, &result->meta, result->object.mtime);
	if (!result->meta_is_listed || !has_complete_marker_locked(dir)) {
		fields_move(&dir->meta, &result->meta);
		dir->meta_is_listed = result->meta_is_listed;
	}
	dir->marker_time = result->object.mtime;
	dir->has_marker = result->has_marker;
	dir->meta_at = result->asked_at;
}

void result_confirm_parents_locked(struct ns *ns, struct inode *dir, int64_t asked_at)
{
	for (; dir->parent && dir->attached && dir->validated_at < asked_at; dir = dir->parent)
		if (!name_changed_since_locked(ns, dir->parent, dir->name, asked_at))
			dir->validated_at = asked_at;
}

static void apply_file_meta_locked(struct inode *inode, struct lookup_result *result)
	REQUIRES(ns_lock)
{
	if (!result->meta_is_listed)
		file_learn_meta(inode->file, &result->object, &result->meta, result->asked_at);
	if (inode_state(inode).has_meta) {
		fields_free(&inode->meta);
	} else if (result->meta_is_listed && result->asked_at >= inode->meta_at) {
		fields_move(&inode->meta, &result->meta);
		inode->meta_at = result->asked_at;
		inode->meta_is_listed = true;
	}
}

/*
 * @result has shown that @inode is still current. @had_meta says whether the inode's metadata was
 * already known.
 */
static void confirm_locked(struct ns *ns, struct inode *inode, struct lookup_result *result,
			   bool had_meta) REQUIRES(ns_lock)
{
	bool has_meta = result->has_meta && result_meta_fits_locked(inode, result);

	result_confirm_parents_locked(ns, inode->parent, result->asked_at);
	if (inode->file)
		file_learn_version_id(inode->file, &result->object, result->version_id);
	/* Attributes can change while the ETag stays, so the ETag alone cannot confirm them. */
	if (!inode->file || has_meta || !had_meta || !ns->config.attrs)
		inode->validated_at = result->asked_at;
	if (!inode->file) {
		inode->has_marker |= result->has_marker;
		inode->has_bare_key |= result->has_bare_key;
		result_apply_marker_locked(inode, result);
	} else if (has_meta) {
		apply_file_meta_locked(inode, result);
	}
}

static bool has_type_of(const struct ns *ns, const struct inode *inode,
			const struct lookup_result *result)
{
	return result_type(ns, result) == inode->type &&
	       device_of(inode->type, result) == inode->device;
}

static bool is_same(const struct ns *ns, const struct inode *inode, const struct file_state *state,
		    const struct lookup_result *result)
{
	if (!inode->file)
		return result->kind == NAME_DIR;
	return result->kind == NAME_FILE && strcmp(result->object.etag, state->etag) == 0 &&
	       (!result->has_meta || has_type_of(ns, inode, result));
}

/*
 * A change may be built on the metadata that the file takes, so listed metadata will not do. A
 * special file follows too, because the kernel ties a pipe or a bound socket to its inode.
 */
static void try_to_follow_locked(struct ns *ns, struct inode *inode, struct lookup_result *result)
	REQUIRES(ns_lock)
{
	if (!inode->file || inode->type == S_IFLNK || inode->unlinked || inode->frozen ||
	    result->kind != NAME_FILE || !result->has_meta || result->meta_is_listed ||
	    result->asked_at < inode->validated_at || !has_type_of(ns, inode, result) ||
	    !file_follow(inode->file, &result->object, &result->meta, result->asked_at,
			 &inode->meta))
		return;
	fields_free(&inode->meta);
	result->has_meta = false;
	inode->validated_at = result->asked_at;
}

static void revalidate_attached_locked(struct ns *ns, struct inode *inode,
				       struct lookup_result *result) REQUIRES(ns_lock)
{
	struct file_state state = inode_state(inode);
	bool same = is_same(ns, inode, &state, result);
	bool older = result->asked_at <
		     MAX(inode->validated_at, MAX(state.stored_at, state.followed_at));

	/* A file with unsaved changes keeps its name; its commit will find any conflict. */
	if (!inode->frozen && (state.broken || (!same && !older && !inode_unsaved_locked(inode)))) {
		name_changes_outdate_locked(ns, inode->parent, inode->name, result->asked_at);
		inode_detach_locked(ns, inode);
	} else if (same && (!older || (inode->file && result->has_meta && !state.has_meta))) {
		confirm_locked(ns, inode, result, state.has_meta || inode->meta_at);
	}
}

void result_revalidate_locked(struct ns *ns, struct inode *inode, struct lookup_result *result)
{
	try_to_follow_locked(ns, inode, result);
	if (inode->attached)
		revalidate_attached_locked(ns, inode, result);
}

int result_apply_locked(struct ns *ns, struct inode *dir, const char *name,
			struct lookup_result *result, struct inode **out)
{
	struct inode *inode = inode_child_locked(ns, dir, name);
	bool replaces = inode;
	int ret;

	if (inode)
		result_revalidate_locked(ns, inode, result);
	inode = inode_child_locked(ns, dir, name);
	if (inode) {
		inode_use_locked(ns, inode);
		*out = inode;
		return 0;
	}
	if (name_changed_since_locked(ns, dir, name, result->asked_at))
		return -EAGAIN;
	if (result->kind == NAME_ABSENT)
		return -ENOENT;
	ret = inode_add_locked(ns, dir, name, result_type(ns, result), &result->object, out);
	if (ret)
		return ret;
	(*out)->device = device_of((*out)->type, result);
	confirm_locked(ns, *out, result, false);
	/* If a name turns out to lead to a new inode, the kernel forgets that and asks again. */
	if (replaces && (*out)->file)
		inode_retain_locked(ns, *out);
	else if ((*out)->file)
		dir->unread_files++;
	return 0;
}
