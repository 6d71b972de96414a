#include "dir_mtime.h"

#include "ns/inode/invalidate.h"
#include "ns/inode/stat.h"

void dir_mtime_begin_listing(struct ns *ns, struct inode *dir, struct listing_digest *out)
{
	LOCK_GUARD(&ns->lock);
	const struct dir_names *names = dir_names_get_locked(dir);

	*out = (struct listing_digest){ .own_changes = names ? names->own_changes : 0 };
}

/* If the old time is in the future, the new one is a second later, which any program can see. */
static void move_mtime_locked(struct ns *ns, struct inode *dir) REQUIRES(ns_lock)
{
	struct timespec now, old;
	struct ns_entry entry;

	stat_describe_locked(ns, dir, &entry);
	old = entry.attr.st_mtim;
	clock_gettime(CLOCK_REALTIME, &now);
	if (timespec_compare(now, old) <= 0)
		now = (struct timespec){ old.tv_sec + (old.tv_sec < INT64_MAX), old.tv_nsec };
	dir->modified_at = now;
	invalidate_locked(ns, dir, "");
}

/*
 * A program that fills a directory and then sets its mtime, as tar does, means that time to hold.
 * So the mtime stays if another client has only just set it.
 */
static void note_difference_locked(struct ns *ns, struct inode *dir) REQUIRES(ns_lock)
{
	if (dir->names->listed_at && !dir->names->mtime_was_set)
		move_mtime_locked(ns, dir);
	dir->names->differed_at = clock_now();
}

void dir_mtime_note_page(struct ns *ns, struct inode *dir, const struct listing_digest *listing,
			 bool is_last)
{
	LOCK_GUARD(&ns->lock);
	struct dir_names *names = dir->names;

	if (!names || names->own_changes != listing->own_changes ||
	    listing->asked_at < names->listed_at)
		return;
	names->watched = is_last && listing->pages == 1;
	names->checked_at = listing->asked_at;
	names->check_after = ns->config.ttl;
	if (is_last) {
		if (!names->listed_at || names->digest.sum != listing->names.sum)
			note_difference_locked(ns, dir);
		names->digest = listing->names;
		names->listed_at = listing->asked_at;
		names->mtime_was_set = false;
	} else if (names->listed_at && listing->names.count > names->digest.count) {
		/* A part is enough to show that it has grown, though not what it holds. */
		note_difference_locked(ns, dir);
		names->listed_at = 0;
	}
}
