#include "create_check.h"

#include <fcntl.h>

#include "ns/inode/name_changes.h"
#include "query.h"

static int check_in_store(const struct path_pin *dir, const char *name)
{
	struct lookup_result result;
	int ret = query_name_afresh(dir, name, &result);

	fields_free(&result.meta);
	return !ret && result.kind != NAME_ABSENT ? lookup_distrust(dir->ns, dir->inode, name)
						  : ret;
}

/* Count one creation. Return: whether the mount as a whole was already in a long create run. */
static bool note_create(const struct path_pin *dir)
{
	LOCK_GUARD(&dir->ns->lock);
	int64_t now = clock_now();
	bool in_run = create_run_is_long(&dir->ns->create_run, now);

	create_run_extend(&dir->ns->create_run, now);
	create_run_extend(&dir->inode->create_run, now);
	return in_run;
}

/* Return: when the store was asked, if a lookup has only just found @name absent; or else 0. */
static int64_t just_missed(const struct path_pin *dir, const char *name)
{
	LOCK_GUARD(&dir->ns->lock);

	return lookup_miss_just_now(&dir->inode->last_miss, name, clock_now());
}

void create_check_note_new_dir(struct ns *ns, struct inode *dir, const char *key, int64_t free_at)
{
	listing_add_empty(&ns->listings, &dir->listing, key, free_at);

	LOCK_GUARD(&ns->lock);
	dir->create_run = create_run_inherited(free_at);
}

static bool was_listed_free(const struct path_pin *dir, const char *name)
{
	struct ns *ns = dir->ns;
	struct listed_name listed;
	LOCK_GUARD(&ns->lock);

	return listing_find(&ns->listings, &dir->inode->listing, name, &listed) &&
	       listed.kind == NAME_ABSENT && !listed.from_index &&
	       clock_now() - listed.asked_at < LISTING_RECENT && ttl_left(ns, listed.asked_at) &&
	       !name_changed_since_locked(ns, dir->inode, name, listed.asked_at);
}

/*
 * A cached listing is trusted only with O_EXCL or O_TRUNC. Without either flag, as for an append,
 * the program wants to keep any existing contents, and the listing could miss a file that another
 * client has just stored.
 */
int create_check_file(const struct path_pin *dir, const char *name, int open_flags)
{
	bool listing_will_do = note_create(dir) && (open_flags & (O_EXCL | O_TRUNC));

	if (just_missed(dir, name) || (listing_will_do && was_listed_free(dir, name)))
		return 0;
	return check_in_store(dir, name);
}

int create_check_name(const struct path_pin *dir, const char *name)
{
	if (commits_in_background(dir->ns) &&
	    (just_missed(dir, name) || was_listed_free(dir, name)))
		return 0;
	return check_in_store(dir, name);
}

int create_check_dir(const struct path_pin *dir, const char *name, int64_t *free_at)
{
	int64_t missed_at = just_missed(dir, name);

	*free_at = note_create(dir) ? missed_at ?: clock_now() : 0;
	return missed_at ? 0 : create_check_name(dir, name);
}
