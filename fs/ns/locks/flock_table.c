#include "flock_table.h"

#include <stdlib.h>

#include "ns/inode/key.h"

struct flock_entry *flock_table_find_locked(struct ns *ns, const char *key)
{
	struct flock_entry *entry;

	HASH_FIND_STR(ns->flocks, key, entry);
	return entry;
}

static void list_locked(struct ns *ns, struct flock_entry *entry) REQUIRES(ns_lock)
{
	HASH_ADD_KEYPTR(hh, ns->flocks, entry->key, strlen(entry->key), entry);
	entry->listed = HASH_ADDED(entry->hh);
}

static void unlist_locked(struct ns *ns, struct flock_entry *entry) REQUIRES(ns_lock)
{
	if (entry && entry->listed) {
		HASH_DEL(ns->flocks, entry);
		entry->listed = false;
	}
}

void flock_entry_put_locked(struct ns *ns, struct flock_entry *entry)
{
	if (--entry->refs)
		return;
	unlist_locked(ns, entry);
	pthread_cond_destroy(&entry->changed);
	free(entry->key);
	free(entry);
}

static struct flock_entry *create_locked(struct ns *ns, const char *key) REQUIRES(ns_lock)
{
	struct flock_entry *entry = calloc(1, sizeof(*entry));

	if (!entry)
		return NULL;
	entry->refs = 1;
	pthread_cond_init(&entry->changed, NULL);
	entry->key = key ? strdup(key) : NULL;
	if (entry->key)
		list_locked(ns, entry);
	if (!key || entry->listed)
		return entry;
	flock_entry_put_locked(ns, entry);
	return NULL;
}

int flock_table_join_locked(struct ns *ns, struct inode *inode)
{
	struct ns_key key;

	if (inode->flock)
		return 0;
	inode_key_locked(inode, &key);
	inode->flock = inode->unlinked ? NULL : flock_table_find_locked(ns, key.text);
	if (inode->flock)
		inode->flock->refs++;
	else
		inode->flock = create_locked(ns, inode->unlinked ? NULL : key.text);
	return inode->flock ? 0 : -ENOMEM;
}

void flock_table_leave_locked(struct ns *ns, struct inode *inode)
{
	if (inode->flock)
		flock_entry_put_locked(ns, inode->flock);
	inode->flock = NULL;
}

void flock_table_unlink_locked(struct ns *ns, const char *key)
{
	unlist_locked(ns, flock_table_find_locked(ns, key));
}

void flock_table_unlink(struct ns *ns, const char *key)
{
	LOCK_GUARD(&ns->lock);

	flock_table_unlink_locked(ns, key);
}

void flock_table_rename_locked(struct ns *ns, struct flock_entry *entry, char *key)
{
	unlist_locked(ns, entry);
	flock_table_unlink_locked(ns, key);
	free(entry->key);
	entry->key = key;
	list_locked(ns, entry);
}
