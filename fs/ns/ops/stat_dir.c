/*
 * stat(2) of a directory. Python's import cache and git's untracked cache list a directory once,
 * and from then on only watch its mtime. So once the ttl has passed, a stat lists the directory
 * again, if a program has listed it before and one page held all of it.
 */
#include "ns/inode/dir_names.h"
#include "ns/prefetch/list_prefetch.h"
#include "ns/prefetch/walk_prefetch.h"
#include "readdir.h"

/* Programs wait for such listings for at most 1/TIME_SHARE of the time, after a first BURST. */
#define BURST (2 * SEC)
enum {
	TIME_SHARE = 20
};

static bool check_is_due(struct ns *ns, const struct inode *inode)
{
	LOCK_GUARD(&ns->lock);

	return !dir_names_ttl_locked(ns, inode) && inode->names->watched;
}

/* "ls -l" and find have the parent open, and would wait for a listing of each subdirectory. */
static bool may_list(struct ns *ns, const struct inode *dir)
{
	LOCK_GUARD(&ns->lock);

	return !(dir->parent && dir->parent->opens) &&
	       ns->dir_checks_paid_at - clock_now() < BURST * TIME_SHARE;
}

static void charge(struct ns *ns, int64_t began)
{
	LOCK_GUARD(&ns->lock);

	ns->dir_checks_paid_at =
		MAX(ns->dir_checks_paid_at, began) + (clock_now() - began) * TIME_SHARE;
}

/* Return: @page, if it is within the ttl or was asked for since @began. Otherwise, drop it. */
static struct listing_page *if_current(const struct path_pin *dir, struct listing_page *page,
				       int64_t began)
{
	struct ns *ns = dir->ns;
	LOCK_GUARD(&ns->lock);

	if (page &&
	    (page->asked_at >= began || inode_ttl_left_locked(ns, dir->inode, page->asked_at)) &&
	    !readdir_page_is_outdated_locked(dir, page))
		return page;
	listing_put_page(&ns->listings, page);
	return NULL;
}

/* The wait is short, because the top directory must answer while the store is down. */
static struct listing_page *get_first_page(struct ns *ns, struct inode *dir)
{
	struct listing_cache *listings = &ns->listings;
	int64_t began = clock_now();
	PIN_PATH(pin, ns, dir);
	struct listing_page *page =
		if_current(&pin, walk_prefetch_peek(listings, pin.key.text), began)
			?: if_current(&pin, listing_get_first(listings, &dir->listing), began);

	if (page || !may_list(ns, dir))
		return page;
	list_prefetch_first_page(listings, &dir->listing, pin.key.text);
	charge(ns, began);
	return if_current(&pin, listing_get_first(listings, &dir->listing), began);
}

/* If there has been no page to compare, try again soon, even with a long ttl. */
static void postpone_check(struct ns *ns, struct inode *dir)
{
	LOCK_GUARD(&ns->lock);

	dir->names->checked_at = clock_now();
	dir->names->check_after = MIN(ns->config.ttl, LISTING_RECENT);
}

static int describe(struct ns *ns, struct inode *inode, struct ns_entry *out)
{
	LOCK(&ns->lock);
	if (inode->names)
		inode->names->mtime_was_set = false;
	UNLOCK(&ns->lock);
	return ns_peek(ns, inode, out);
}

/* The page is fetched before the attributes, which it may bring too, and compared after them. */
int ns_stat(struct ns *ns, struct inode *inode, struct ns_entry *out)
{
	struct listing_page *page;
	bool due;
	int ret;

	if (inode->file)
		return ns_getattr(ns, inode, out);
	due = check_is_due(ns, inode);
	page = due ? get_first_page(ns, inode) : NULL;
	ret = ns_getattr(ns, inode, out);
	if (due && !(page && readdir_compare_first_page(ns, inode, page)))
		postpone_check(ns, inode);
	listing_put_page(&ns->listings, page);
	return ret ?: describe(ns, inode, out);
}
