#include "dir_names.h"

#include <stdlib.h>

#include "key.h"

/* How far the clock of another client may be behind the store's, in seconds. */
enum {
	SKEW_MAX = 60
};

/* FNV-1a alone would give "f1" and "f4" the same sum as "f2" and "f3", so its bits are mixed. */
void name_digest_add(struct name_digest *digest, const char *name, int sign)
{
	uint64_t hash = hash_text(name);

	hash = (hash ^ hash >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	hash = (hash ^ hash >> 27) * UINT64_C(0x94d049bb133111eb);
	digest->sum += sign * (hash ^ hash >> 31);
	digest->count += sign;
}

struct dir_names *dir_names_get_locked(struct inode *dir)
{
	if (!dir->names)
		dir->names = calloc(1, sizeof(*dir->names));
	return dir->names;
}

void dir_names_note_new_locked(struct inode *dir)
{
	dir->modified_at = (struct timespec){ 0 };
	if (dir_names_get_locked(dir))
		*dir->names = (struct dir_names){ .listed_at = clock_now() };
}

void dir_names_note_change_locked(struct inode *dir, const char *name, bool removed)
{
	struct dir_names *names = dir->names;

	clock_gettime(CLOCK_REALTIME, &dir->modified_at);
	if (!names)
		return;
	names->own_changes++;
	name_digest_add(&names->digest, name, removed ? -1 : 1);
	/* A listing that ended during this call may have had the change already. */
	if (store_call_start() && names->differed_at > store_call_start())
		names->listed_at = 0;
}

/* Return: zero if the metadata has none. */
static struct timespec mtime_in(const struct fields *meta)
{
	struct attrs attrs;

	meta_read(meta, true, &attrs);
	return attrs.mtime;
}

void dir_names_note_marker_locked(struct inode *dir, const struct fields *meta, time_t stored)
{
	struct dir_names *names = dir->names;
	struct timespec old, set = mtime_in(meta);

	if (!dir->meta_at && !(names && names->knows_marker))
		return;
	old = dir->meta_at ? mtime_in(&dir->meta) : names->marker_mtime;
	if (timespec_compare(old, set) == 0)
		return;
	/*
	 * A mount that removes an entry first stores a missing marker, with the present time. That
	 * is no reason to take our own later time back.
	 */
	if (!old.tv_sec && set.tv_sec >= stored - SKEW_MAX && set.tv_sec <= dir->modified_at.tv_sec)
		return;
	dir->modified_at = (struct timespec){ 0 };
	if (names)
		names->mtime_was_set = true;
}

int64_t dir_names_ttl_locked(const struct ns *ns, const struct inode *dir)
{
	const struct dir_names *names = dir->names;

	if (!names || !dir->attached)
		return FOREVER;
	if (names->mtime_was_set)
		return 0;
	if (!names->watched)
		return FOREVER;
	if (names->checked_at < inode_expired_at_locked(ns, dir))
		return 0;
	return MAX(clock_add(names->checked_at, names->check_after) - clock_now(), 0);
}

static struct dir_names *take_saved_locked(struct ns *ns, uint64_t number) REQUIRES(ns_lock)
{
	struct dir_names *names;

	HASH_FIND(hh, ns->saved_dirs, &number, sizeof(number), names);
	if (names)
		HASH_DEL(ns->saved_dirs, names);
	return names;
}

void dir_names_save_locked(struct ns *ns, struct inode *dir)
{
	struct dir_names *names = dir->modified_at.tv_sec ? dir_names_get_locked(dir) : dir->names;
	struct ns_key key;

	if (!names)
		return;
	dir->names = NULL;
	inode_key_locked(dir, &key);
	names->key_number = key_number(key.text);
	names->modified_at = dir->modified_at;
	names->checked_at = names->check_after = 0; /* it may miss a refresh meanwhile */
	if (dir->meta_at) {
		names->marker_mtime = mtime_in(&dir->meta);
		names->knows_marker = true;
	}
	free(take_saved_locked(ns, names->key_number));
	HASH_ADD(hh, ns->saved_dirs, key_number, sizeof(names->key_number), names);
	if (!HASH_ADDED(names->hh))
		free(names);
	else if (HASH_COUNT(ns->saved_dirs) > ns->config.files_max)
		free(take_saved_locked(ns, ns->saved_dirs->key_number));
}

void dir_names_restore_locked(struct ns *ns, struct inode *dir, const char *key)
{
	dir->names = take_saved_locked(ns, key_number(key));
	if (dir->names)
		dir->modified_at = dir->names->modified_at;
}

void dir_names_fini(struct ns *ns)
{
	ASSUME_LOCKED(&ns->lock); /* no other thread is left */
	while (ns->saved_dirs)
		free(take_saved_locked(ns, ns->saved_dirs->key_number));
}
