#include "revalidate.h"

#include <string.h>

#include "ns/inode/name_changes.h"
#include "ns/prefetch/list_prefetch.h"
#include "ns/prefetch/stat_prefetch.h"
#include "ns/prefetch/walk_prefetch.h"
#include "query.h"

static void apply_result(const struct path_pin *pin, struct lookup_result *result)
{
	struct inode *inode = pin->inode, *current;
	struct ns *ns = pin->ns;
	LOCK_GUARD(&ns->lock);

	/* A new version gets its inode at once, ready for the kernel's retry after ESTALE. */
	if (!inode->file)
		result_apply_marker_locked(inode, result);
	else if (!inode->attached || result->kind != NAME_FILE)
		result_revalidate_locked(ns, inode, result);
	else if (result_apply_locked(ns, inode->parent, inode->name, result, &current) == 0)
		inode_put_locked(ns, current, 1);
	fields_free(&result->meta);
}

static bool has_bare_key(const struct path_pin *pin)
{
	LOCK_GUARD(&pin->ns->lock);

	return pin->inode->has_bare_key;
}

/*
 * Look for an old-style marker, by a HEAD of the directory's key without its final slash. If that
 * key is an ordinary file, report that there is no marker.
 */
static int head_old_marker(const struct path_pin *dir, bool may_be_cached,
			   struct lookup_result *out)
{
	struct ns_key key = dir->key;
	int ret;

	key.text[strlen(key.text) - 1] = '\0';
	ret = query_head(dir->ns, key.text, false, may_be_cached, out);
	if (out->kind == NAME_FILE) {
		fields_free(&out->meta);
		*out = (struct lookup_result){ .asked_at = out->asked_at, .has_meta = true };
	}
	return ret;
}

static int revalidate(const struct path_pin *pin, bool may_be_cached)
{
	struct lookup_result result;
	int ret = query_head(pin->ns, pin->key.text, !pin->inode->file, may_be_cached, &result);

	if (!ret && !result.kind && has_bare_key(pin))
		ret = head_old_marker(pin, may_be_cached, &result);
	if (!ret)
		apply_result(pin, &result);
	return ret;
}

int revalidate_now(const struct path_pin *pin)
{
	return revalidate(pin, false);
}

int revalidate_before_change(const struct path_pin *pin)
{
	struct inode *inode = pin->inode;
	bool needless;
	int ret;

	LOCK(&pin->ns->lock);
	needless = !inode->parent || !inode->attached || inode_state(inode).unsaved;
	UNLOCK(&pin->ns->lock);
	ret = needless ? 0 : revalidate(pin, false);

	LOCK_GUARD(&pin->ns->lock);
	/* An unlinked file can still be changed, through an open handle or /proc. */
	if (ret || inode->unlinked)
		return ret;
	return inode->attached && (!inode->file || inode_state(inode).has_meta) ? 0 : -ESTALE;
}

bool revalidate_is_due(struct ns *ns, struct inode *inode)
{
	LOCK_GUARD(&ns->lock);

	return inode->validated_at < inode_expired_at_locked(ns, inode) && inode->parent &&
	       inode->attached && !inode_unsaved_locked(inode);
}

/* Pinning an inode pins its parent too. */
static int query_own_name(const struct path_pin *pin, struct lookup_result *out)
{
	struct path_pin dir = { .ns = pin->ns, .inode = pin->inode->parent };

	LOCK(&pin->ns->lock);
	inode_key_locked(dir.inode, &dir.key);
	UNLOCK(&pin->ns->lock);
	return query_name(&dir, pin->inode->name, out);
}

int revalidate_if_forgotten(struct ns *ns, struct inode *inode)
{
	struct lookup_result result;
	int ret;

	if (!revalidate_is_due(ns, inode))
		return 0;

	PIN_PATH(pin, ns, inode);
	ret = query_own_name(&pin, &result);

	LOCK_GUARD(&ns->lock);
	if (!ret)
		result_revalidate_locked(ns, inode, &result);
	fields_free(&result.meta);
	return ret ?: inode->attached || inode->unlinked ? 0 : -ESTALE;
}

/* The metadata that an earlier GET has brought may be from before a refresh. */
static bool may_use_get(const struct path_pin *pin)
{
	LOCK_GUARD(&pin->ns->lock);

	return pin->inode->file && !pin->inode->forgotten_at;
}

static bool apply_listed_marker(const struct path_pin *dir, struct head_result *head)
{
	struct ns *ns = dir->ns;
	LOCK_GUARD(&ns->lock);
	struct lookup_result result;

	result_from_head(ns, head, true, &result);
	if (inode_ttl_left_locked(ns, dir->inode, result.asked_at) &&
	    !path_changed_since_locked(ns, dir->inode, result.asked_at))
		result_apply_marker_locked(dir->inode, &result);
	fields_free(&result.meta);
	return inode_ttl_left_locked(ns, dir->inode, dir->inode->meta_at) > 0;
}

/*
 * The first page of a directory shows its marker, or that it has none. Return: whether such a page
 * has brought the attributes up to date.
 */
static bool revalidate_from_first_page(const struct path_pin *dir)
{
	struct listing_cache *listings = &dir->ns->listings;
	struct listing_page *page = walk_prefetch_peek(listings, dir->key.text)
					    ?: listing_get_first(listings, &dir->inode->listing);
	struct head_result head;
	bool done = page && listing_head_marker(page, &head) && apply_listed_marker(dir, &head);

	listing_put_page(listings, page);
	return done;
}

/*
 * A program that reaches a directory without having listed its parent has the paths already, as git
 * has in its index. It is likely to look at the files next, so a page serves better than a HEAD.
 */
static bool revalidate_by_listing(const struct path_pin *dir)
{
	struct listing_cache *listings = &dir->ns->listings;
	struct inode *inode = dir->inode;
	struct listed_name listed;

	if (listing_find(listings, &inode->parent->listing, inode->name, &listed) &&
	    !listed.speculative)
		return false;
	return list_prefetch_for_lookup(listings, &inode->listing, dir->key.text, "", NAME_FILE) &&
	       revalidate_from_first_page(dir);
}

int revalidate_attrs(const struct path_pin *pin)
{
	struct inode *inode = pin->inode;
	struct lookup_result result;

	if (may_use_get(pin) && file_fetch_meta(inode->file))
		return 0;
	if (!inode->file && !has_bare_key(pin) &&
	    (revalidate_from_first_page(pin) || revalidate_by_listing(pin)))
		return 0;
	if (has_bare_key(pin) ||
	    !query_prefetched_head(pin->ns, inode->parent, inode->name, !inode->file, &result))
		return revalidate(pin, true);
	apply_result(pin, &result);
	return 0;
}

void revalidate_from_prefetch(const struct path_pin *pin)
{
	struct inode *inode = pin->inode, *dir = inode->parent;
	struct ns *ns = pin->ns;
	struct version *data;
	struct head_result head;
	struct lookup_result result;

	if (inode_state(inode).unsaved)
		return;
	if (stat_prefetch_take_data(&ns->listings, &dir->listing, inode->name, &data, &head) &&
	    result_from_prefetch(ns, dir, inode->name, false, &head, FOREVER, &result))
		apply_result(pin, &result);
	object_prefetch_hand_over(data, inode->file);
}
