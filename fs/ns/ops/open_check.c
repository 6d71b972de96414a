#include "open_check.h"

/* Finding out whether all of a larger file is cached takes longer than asking the store. */
#define CACHE_SURVEY_MAX GIB

/*
 * Once this many files of a directory have been looked up and none has been read, an open fetches
 * no data. It is more than the files that a data loader's threads begin on at once.
 */
enum {
	UNREAD_FILES_MAX = 64
};

struct open_facts {
	struct file_state state;
	bool attached;
	bool was_opened;
	bool may_have_pages;
	bool likely_read;
};

static struct open_facts gather_facts(struct ns *ns, const struct inode *inode)
{
	LOCK_GUARD(&ns->lock);

	return (struct open_facts){
		.state = inode_state(inode),
		.attached = inode->attached,
		.was_opened = inode->ever_opened,
		.may_have_pages = inode->ever_opened && !inode->page_cache_stale,
		.likely_read = inode->parent->unread_files <= UNREAD_FILES_MAX,
	};
}

/*
 * There is no cheap way to tell how much of a large file the page cache has. With ttl=inf, reading
 * the same bytes again must cost no request, so only the first open is checked.
 */
static bool trusts_large_file(const struct ns *ns, struct inode *inode,
			      const struct open_facts *facts)
{
	if (ns->config.ttl == FOREVER)
		return facts->was_opened || file_is_cached(inode->file);
	return facts->state.size <= CACHE_SURVEY_MAX && file_is_cached(inode->file);
}

static bool trusts_small_file(struct inode *inode, const struct open_facts *facts,
			      const struct ns_opener *opener)
{
	return file_is_cached(inode->file) ||
	       (opener && facts->may_have_pages &&
		opener->has_pages(opener->context, inode, facts->state.size));
}

enum open_check open_check_choose(struct ns *ns, struct inode *inode,
				  const struct ns_opener *opener)
{
	struct open_facts facts = gather_facts(ns, inode);
	/* With ttl=0, the lookup of this very open has asked the store. */
	enum open_check by_head = ns->config.ttl ? CHECK_BY_HEAD : CHECK_NOTHING;

	if (!facts.attached || facts.state.broken || facts.state.unsaved)
		return CHECK_NOTHING;
	if (facts.state.size > FILE_WHOLE_MAX)
		return by_head && !trusts_large_file(ns, inode, &facts) ? by_head : CHECK_NOTHING;
	if (trusts_small_file(inode, &facts, opener))
		return CHECK_NOTHING;
	return facts.likely_read ? CHECK_BY_GET : by_head;
}
