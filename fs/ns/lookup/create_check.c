#include "create_check.h"

#include <fcntl.h>

#include "base/thread.h"
#include "result.h"

/* Enough for the kernel to turn round, between the lookup and the creation of one open(2). */
#define JUST_NOW (100 * MSEC)

enum {
	MANY_MADE = 6
};

static unsigned spree_length(const struct spree *spree)
{
	return clock_now() - spree->at < LISTING_RECENT ? spree->made : 0;
}

static void spree_extend(struct spree *spree)
{
	*spree = (struct spree){ MIN(spree_length(spree) + 1, MANY_MADE), clock_now() };
}

/* Return: whether it follows many in quick succession. */
static bool note_made(const struct visit *dir)
{
	LOCK_GUARD(&dir->ns->lock);
	bool many = spree_length(&dir->ns->spree) == MANY_MADE;

	spree_extend(&dir->ns->spree);
	spree_extend(&dir->inode->spree);
	return many;
}

bool vacancy_is_filling(const struct visit *dir)
{
	LOCK_GUARD(&dir->ns->lock);

	return spree_length(&dir->inode->spree) == MANY_MADE;
}

void vacancy_found_file_locked(struct inode *dir)
{
	dir->spree.made = 0;
}

void vacancy_begin_filling(struct ns *ns, struct inode *dir, const char *key, int64_t free_at)
{
	listing_add_empty(&ns->listings, &dir->listing, key, free_at);

	LOCK_GUARD(&ns->lock);
	dir->spree = (struct spree){ MANY_MADE, free_at };
}

static bool was_listed_free(const struct visit *dir, const char *name)
{
	struct ns *ns = dir->ns;
	struct listed listed;
	LOCK_GUARD(&ns->lock);

	return listing_find(&ns->listings, &dir->inode->listing, name, &listed) &&
	       listed.kind == NEWS_ABSENT && clock_now() - listed.asked_at < LISTING_RECENT &&
	       ns_trust_left(ns, listed.asked_at) &&
	       !news_is_outdated_locked(ns, dir->inode, name, listed.asked_at);
}

/* Return: when the store was asked, if a lookup has only just found it free; or 0. */
static int64_t just_missed(const struct visit *dir, const char *name)
{
	const struct miss *miss = &dir->inode->last_miss;
	LOCK_GUARD(&dir->ns->lock);

	return miss->hash == hash_text(name) && clock_now() - miss->answered_at < JUST_NOW
		       ? miss->asked_at
		       : 0;
}

/* Without either flag, the program would have gone on with what another client has stored. */
int vacancy_for_file(const struct visit *dir, const char *name, int open_flags)
{
	bool listing_will_do = note_made(dir) && (open_flags & (O_EXCL | O_TRUNC));

	if (just_missed(dir, name) || (listing_will_do && was_listed_free(dir, name)))
		return 0;
	return lookup_check_free(dir, name);
}

int vacancy_for_dir(const struct visit *dir, const char *name, int64_t *free_at)
{
	int64_t missed_at = just_missed(dir, name);

	*free_at = note_made(dir) ? missed_at ?: clock_now() : 0;
	return missed_at ? 0 : lookup_check_free(dir, name);
}
