#include "name_changes.h"

#include <stdlib.h>

#include "dir_names.h"

enum {
	CHANGE_SLOTS = 1 << 16
};

struct name_change {
	int64_t at;
	uint64_t removed; /* the hash of the name, if the change was a removal; or else 0 */
};

struct name_change *name_changes_create(void)
{
	return calloc(CHANGE_SLOTS, sizeof(struct name_change));
}

static uint64_t hash_of(const struct inode *dir, const char *name)
{
	return hash_text(name) ^ dir->number;
}

static struct name_change *slot_of_locked(struct ns *ns, const struct inode *dir, const char *name)
	REQUIRES(ns_lock)
{
	return &ns->changes[hash_of(dir, name) % CHANGE_SLOTS];
}

void name_changes_outdate_locked(struct ns *ns, struct inode *dir, const char *name, int64_t until)
{
	struct name_change *slot = slot_of_locked(ns, dir, name);

	if (until > slot->at)
		*slot = (struct name_change){ .at = until };
	dir->changed_at = MAX(dir->changed_at, until);
}

bool name_changed_since_locked(struct ns *ns, struct inode *dir, const char *name, int64_t asked_at)
{
	return asked_at < dir->forgotten_at || asked_at < slot_of_locked(ns, dir, name)->at;
}

bool path_changed_since_locked(struct ns *ns, struct inode *inode, int64_t asked_at)
{
	for (; inode->parent; inode = inode->parent)
		if (name_changed_since_locked(ns, inode->parent, inode->name, asked_at))
			return true;
	return false;
}

void name_changes_record_locked(struct ns *ns, struct inode *dir, const char *name, bool removed)
{
	dir->changed_at = clock_now();
	if (!removed)
		dir->added_at = dir->changed_at;
	*slot_of_locked(ns, dir, name) =
		(struct name_change){ dir->changed_at, removed ? hash_of(dir, name) : 0 };
	dir_names_note_change_locked(dir, name, removed);
}

bool name_removed_since_locked(struct ns *ns, struct inode *dir, const char *name, int64_t time)
{
	const struct name_change *slot = slot_of_locked(ns, dir, name);

	return slot->removed == hash_of(dir, name) && slot->at >= time;
}
