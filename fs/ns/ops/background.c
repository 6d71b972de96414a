#include "background.h"

#include "ns/inode/key_place.h"
#include "ns/inode/name_changes.h"

static void forget_key(void *context, const char *key)
{
	ns_forget_key(context, key);
}

/* Return: the inode of the whole path that @place was found for, or NULL. */
static struct inode *inode_at(const struct key_place *place)
{
	return place->rest && *place->rest ? NULL : place->inode;
}

/*
 * A rename has yet to delete its originals by their ETags, and its files have copies under keys
 * that their inodes have yet to take.
 */
static bool is_needed_by_rename_locked(struct ns *ns, const char *key) REQUIRES(ns_lock)
{
	for (const struct background_rename *each = ns->renames; each; each = each->next) {
		const char *below = skip_prefix(key, each->to);
		struct key_place place = { .inode = NULL };

		if (below)
			key_find_locked(ns, each->inode, below, &place);
		if (inode_at(&place) || skip_prefix(key, each->from))
			return true;
	}
	return false;
}

/* Listings that are cached or in flight may have the provisional ETag too, so outdate those. */
static void drop_etag_if_unused(void *context, const char *key)
{
	struct ns *ns = context;
	LOCK_GUARD(&ns->lock);
	struct key_place place;

	key_find_locked(ns, ns->root, key, &place);
	if ((inode_at(&place) && place.inode->file) || is_needed_by_rename_locked(ns, key))
		return;
	journal_drop_etag(cache_journal(ns->config.cache), key);
	if (place.dir && !place.inode)
		name_changes_outdate_locked(ns, place.dir, place.name, clock_now());
}

void background_start(struct ns *ns)
{
	cache_observe_appends(ns->config.cache, forget_key, ns);
	journal_observe(cache_journal(ns->config.cache),
			&(struct journal_observer){ .context = ns,
						    .undone = forget_key,
						    .offer_etag = drop_etag_if_unused,
						    .etags_max = ns->config.files_max * 5 / 4 });
}

void background_stop(struct ns *ns)
{
	cache_observe_appends(ns->config.cache, NULL, NULL);
	journal_observe(cache_journal(ns->config.cache), NULL);
}

void background_rename_begin(struct ns *ns, struct background_rename *rename)
{
	LOCK_GUARD(&ns->lock);

	DL_APPEND(ns->renames, rename);
	journal_watch_source(cache_journal(ns->config.cache), rename->from, &rename->watch);
}

void background_rename_end(struct ns *ns, struct background_rename *rename)
{
	LOCK_GUARD(&ns->lock);

	DL_DELETE(ns->renames, rename);
	journal_unwatch_source(cache_journal(ns->config.cache), &rename->watch);
}
