#include "free_names.h"

#include "ns/prefetch/list_prefetch.h"

enum {
	SIBLINGS_LISTED = 8,
	SIBLINGS_SEARCHED = 64
};

/*
 * rsync makes directories well before it fills them, and by then nothing shows that they are still
 * empty. So the new directories that were made after @dir are listed along with it.
 */
static size_t prepare_siblings(struct ns *ns, const struct inode *dir, struct list_request **out)
{
	LOCK_GUARD(&ns->lock);
	struct inode *each = dir->attached ? dir->sibling_next : NULL;
	size_t count = 0;

	for (int i = 0; each && i < SIBLINGS_SEARCHED && count < SIBLINGS_LISTED;
	     i++, each = each->sibling_next) {
		struct ns_key key;

		if (each->file || !each->create_run.length || each->frozen)
			continue;
		inode_key_locked(each, &key);
		out[count++] = list_prefetch_prepare_free_names(&ns->listings, &each->listing,
								key.text, ".");
	}
	return count;
}

bool free_names_list(const struct path_pin *dir, const char *name)
{
	struct listing_cache *listings = &dir->ns->listings;
	struct list_request *requests[1 + SIBLINGS_LISTED];
	size_t count;

	requests[0] = list_prefetch_prepare_free_names(listings, &dir->inode->listing,
						       dir->key.text, name);
	count = requests[0] ? 1 + prepare_siblings(dir->ns, dir->inode, requests + 1) : 0;
	for (size_t i = 0; i < count; i++)
		list_prefetch_submit(requests[i]);
	return list_prefetch_wait(listings, &dir->inode->listing);
}
