/* Warming an object by its key, so that a file needs neither a lookup nor an inode. */
#include <string.h>

#include "ns/inode/name_changes.h"
#include "ns/lookup/query.h"

/* A lookup that has only just been answered counts whatever the ttl, as it would for an open. */
static bool is_current_locked(struct ns *ns, const struct inode *inode) REQUIRES(ns_lock)
{
	return inode_ttl_left_locked(ns, inode, inode->validated_at) ||
	       (inode->validated_at > inode->forgotten_at &&
		clock_now() - inode->validated_at < LISTING_RECENT);
}

/* Choose the version that an open would get: the inode's while it is trusted, or the listed one. */
int ns_describe_object(struct ns *ns, struct inode *dir, const char *name,
		       char key[STORE_KEY_MAX + 1], struct store_object *out)
{
	LOCK_GUARD(&ns->lock);
	struct inode *inode = inode_child_locked(ns, dir, name);
	struct file_state state = inode ? inode_state(inode) : (struct file_state){ 0 };
	struct listed_name listed;
	struct ns_key dir_key, joined;
	bool is_listed = !dir->file && listing_find(&ns->listings, &dir->listing, name, &listed) &&
			 listed.kind == NAME_FILE &&
			 !name_changed_since_locked(ns, dir, name, listed.asked_at);

	*out = (struct store_object){ .size = state.size };
	if (is_listed && !(inode && (inode_ttl_left_locked(ns, inode, inode->validated_at) ||
				     inode->validated_at > listed.asked_at)))
		*out = listed.object;
	else if (inode && inode->type == S_IFREG && is_current_locked(ns, inode))
		stpcpy(out->etag, state.etag);
	inode_key_locked(dir, &dir_key);
	if (!*out->etag || state.unsaved || key_join(ns, &dir_key, name, "", &joined))
		return -ENOENT;
	stpcpy(key, joined.text);
	return 0;
}

int ns_warm_object(struct ns *ns, const char *key, const struct store_object *object, uint64_t off,
		   enum file_warm_mode mode, bool *is_link)
{
	struct lookup_result result = { 0 };
	struct attrs attrs = { 0 };
	int ret = object_warm(ns->config.cache, key, object, off, mode, &result.meta,
			      &result.has_meta);

	*is_link &= !ret && type_needs_metadata(ns, object->size);
	if (*is_link && !result.has_meta)
		ret = query_head(ns, key, false, true, &result);
	if (*is_link)
		meta_read(&result.meta, false, &attrs);
	*is_link = attrs.type == S_IFLNK;
	fields_free(&result.meta);
	return ret;
}
