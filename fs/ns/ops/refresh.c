/*
 * Forgetting what the store has said about a part of the tree.
 *
 * Nothing is thrown away but listings. Each inode gets the time of the refresh, and answers that
 * were asked for before then are not trusted, even if they are still in flight. The kernel is told
 * to look the names up again. So an unchanged object keeps its inode and its cached data.
 */
#include "ns/inode/invalidate.h"
#include "ns/inode/key_place.h"
#include "ns/inode/name_changes.h"
#include "ns/lookup/root_marker.h"

static void forget_tree_locked(struct ns *ns, struct inode *top, int64_t now) REQUIRES(ns_lock)
{
	for (struct inode *inode = top; inode; inode = inode_walk_locked(top, inode)) {
		inode->forgotten_at = now;
		invalidate_expire_locked(ns, inode);
		if (inode->file)
			continue;
		listing_clear(&ns->listings, &inode->listing);
		inode->last_miss = (struct lookup_miss){ 0 };
		inode->has_marker = inode == ns->root;
	}
}

/* Return: the ticket of the kernel's invalidations. */
static uint64_t forget_key(struct ns *ns, const char *key)
{
	LOCK_GUARD(&ns->lock);
	int64_t now = clock_now();
	struct key_place place;

	/* The first name that is not a known directory may have become one. */
	key_find_locked(ns, ns->root, key, &place);
	if (place.dir) {
		name_changes_outdate_locked(ns, place.dir, place.name, now);
		listing_clear(&ns->listings, &place.dir->listing);
		place.dir->last_miss = (struct lookup_miss){ 0 };
	}
	if (place.inode)
		forget_tree_locked(ns, place.inode, now);
	return ns->expiry.queued;
}

void ns_forget_key(struct ns *ns, const char *key)
{
	forget_key(ns, key);
}

/* The key has no final slash, as the name may have turned from a directory into a file. */
static int key_to_refresh(struct ns *ns, struct inode *inode, const char *name, struct ns_key *out)
{
	LOCK_GUARD(&ns->lock);
	struct ns_key dir;

	if (*name && inode->file)
		return -ENOTDIR;
	if (!*name && inode->parent) {
		name = inode->name;
		inode = inode->parent;
	}
	inode_key_locked(inode, &dir);
	return key_join(ns, &dir, name, "", out);
}

int ns_refresh(struct ns *ns, struct inode *inode, const char *name, uint64_t *ticket)
{
	struct ns_key key, as_dir;
	int ret = key_to_refresh(ns, inode, name, &key);

	if (ret)
		return ret;
	cache_forget_names(ns->config.cache, key.text);
	if (*key.text && !key_join(ns, &key, "", "/", &as_dir))
		cache_forget_names(ns->config.cache, as_dir.text);
	*ticket = forget_key(ns, key.text);
	/* A stat of the root waits only briefly for the marker, and might show the old one. */
	return !*key.text && ns->root_marker ? root_marker_read(ns) : 0;
}
