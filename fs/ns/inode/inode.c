#include "inode.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "dir_names.h"
#include "key.h"
#include "name_changes.h"
#include "ns_state.h"

#define UNNAMED "(O_TMPFILE)" /* what the log and "s3rdmafs top" call a file that has no name */

enum {
	ROOT_NUMBER = 1
};

struct inode *inode_child_locked(struct ns *ns, struct inode *dir, const char *name)
{
	return name_table_find(&ns->names, dir, name);
}

struct inode *ns_hold(struct ns *ns, struct inode *inode, const char *name)
{
	LOCK_GUARD(&ns->lock);

	if (name)
		inode = inode_child_locked(ns, inode, name);
	if (inode)
		inode->refs++;
	return inode;
}

struct inode *inode_walk_locked(struct inode *top, struct inode *inode)
{
	if (inode->children)
		return inode->children;
	while (inode != top && !inode->sibling_next)
		inode = inode->parent;
	return inode == top ? NULL : inode->sibling_next;
}

struct inode *inode_with_number_locked(struct ns *ns, uint64_t number)
{
	struct inode *holder;

	HASH_FIND(by_number, ns->numbers, &number, sizeof(number), holder);
	return holder;
}

/*
 * The inode number is a hash of the key, so it is the same on every mount. If that number is taken,
 * the next free number is used. A renamed file keeps its number, so a program that saves many files
 * through one temporary name fills a long run of consecutive numbers. To avoid rescanning that run,
 * each search resumes where the last search ended.
 */
uint64_t inode_number_locked(struct ns *ns, const char *key)
{
	uint64_t own = key_number(key), number = own;
	struct inode *first = inode_with_number_locked(ns, own);

	if (!first)
		return own;
	for (number += first->collision_offset; inode_with_number_locked(ns, number);)
		number++;
	first->collision_offset = number - own;
	return number;
}

static struct inode *alloc_locked(struct ns *ns, const char *name, mode_t type) REQUIRES(ns_lock)
{
	struct inode *inode = calloc(1, sizeof(*inode));

	if (inode)
		inode->name = strdup(name);
	if (!inode || !inode->name) {
		free(inode);
		return NULL;
	}
	inode->type = type;
	inode->serial = ns->next_serial++;
	inode->refs = 1;
	inode->used_at = clock_now();
	DL_APPEND(ns->all, inode);
	ns->count++;
	ns->evictable += type != S_IFDIR;
	return inode;
}

static void inode_destroy(struct inode *inode)
{
	if (inode->file)
		file_destroy(inode->file);
	fields_free(&inode->meta);
	free(inode->name);
	free(inode);
}

static void reap(struct work *work)
{
	inode_destroy(container_of(work, struct inode, reap));
}

/* Freeing the unsaved data of an unlinked file waits for the disk, so another thread does it. */
static void free_locked(struct ns *ns, struct inode *inode) REQUIRES(ns_lock)
{
	DL_DELETE(ns->all, inode);
	ns->count--;
	ns->evictable -= inode->type != S_IFDIR;
	free(inode->names);
	if (!inode->file)
		listing_clear(&ns->listings, &inode->listing);
	if (inode_state(inode).unsaved) {
		inode->reap.run = reap;
		workq_add(ns->reaper, &inode->reap);
	} else {
		inode_destroy(inode);
	}
}

void inode_count_writers_locked(struct inode *inode, int change)
{
	for (; inode; inode = inode->attached ? inode->parent : NULL)
		inode->writers += change;
}

void inode_attach_locked(struct ns *ns, struct inode *inode)
{
	name_table_add(&ns->names, inode);
	DL_APPEND2(inode->parent->children, inode, sibling_prev, sibling_next);
	inode->attached = true;
	if (inode->writers)
		inode_count_writers_locked(inode->parent, inode->writers);
}

static void leave_parent_locked(struct ns *ns, struct inode *inode) REQUIRES(ns_lock)
{
	name_table_remove(&ns->names, inode);
	DL_DELETE2(inode->parent->children, inode, sibling_prev, sibling_next);
	inode->attached = false;
	if (inode->writers)
		inode_count_writers_locked(inode->parent, -(int)inode->writers);
}

/*
 * Call this after adding an evictable inode. Open files cannot be evicted, so an eviction may scan
 * every inode and free none. To limit that waste, the next eviction waits until files_max /
 * EVICTION_SHARE more inodes have been added.
 */
static void schedule_eviction_locked(struct ns *ns) REQUIRES(ns_lock)
{
	if (++ns->eviction.added < ns->config.files_max / EVICTION_SHARE ||
	    ns->evictable <= ns->config.files_max || ns->eviction.queued)
		return;
	ns->eviction.queued = true;
	workq_add(ns->invalidator, &ns->eviction.work);
}

static bool assign_number_locked(struct ns *ns, struct inode *inode, const char *key)
	REQUIRES(ns_lock)
{
	inode->number = inode_number_locked(ns, key);
	HASH_ADD(by_number, ns->numbers, number, sizeof(inode->number), inode);
	inode->numbered = HASH_ADDED(inode->by_number);
	return inode->numbered;
}

static int add_detached_locked(struct ns *ns, struct inode *dir, const char *name, mode_t type,
			       const struct store_object *object, struct inode **out)
	REQUIRES(ns_lock)
{
	struct ns_key dir_key, key;
	struct inode *inode;
	int ret;

	inode_key_locked(dir, &dir_key);
	ret = key_join(ns, &dir_key, name, type == S_IFDIR ? "/" : "", &key);
	if (ret)
		return ret;
	inode = alloc_locked(ns, name, type);
	if (!inode)
		return -ENOMEM;
	inode->parent = dir;
	dir->refs++;
	if ((type != S_IFDIR && file_create(ns->config.cache, key.text, object, &inode->file)) ||
	    !assign_number_locked(ns, inode, key.text)) {
		inode_put_locked(ns, inode, 1);
		return -ENOMEM;
	}
	if (inode->file)
		schedule_eviction_locked(ns);
	else
		dir_names_restore_locked(ns, inode, key.text);
	*out = inode;
	return 0;
}

int inode_add_locked(struct ns *ns, struct inode *dir, const char *name, mode_t type,
		     const struct store_object *object, struct inode **out)
{
	int ret = add_detached_locked(ns, dir, name, type, object, out);

	if (!ret)
		inode_attach_locked(ns, *out);
	return ret;
}

int inode_add_unnamed_locked(struct ns *ns, struct inode *dir, struct inode **out)
{
	int ret = add_detached_locked(ns, dir, UNNAMED, S_IFREG, NULL, out);

	if (ret)
		return ret;
	file_mark_unnamed((*out)->file);
	(*out)->unnamed = (*out)->unlinked = true;
	return 0;
}

struct file_state inode_state(const struct inode *inode)
{
	struct file_state state = { 0 };

	if (inode->file)
		file_state(inode->file, &state);
	return state;
}

int inode_get_meta_locked(const struct inode *inode, struct fields *out)
{
	return inode_state(inode).has_meta ? file_get_meta(inode->file, out)
					   : fields_copy(out, &inode->meta);
}

bool inode_unsaved_locked(const struct inode *inode)
{
	return inode->file ? inode_state(inode).unsaved : inode->writers > 0;
}

/* Once no program can see this inode any more, the next inode of that key can have its number. */
static void release_number_locked(struct ns *ns, struct inode *inode) REQUIRES(ns_lock)
{
	if (inode->numbered && !inode->attached && !inode->opens) {
		HASH_DELETE(by_number, ns->numbers, inode);
		inode->numbered = false;
	}
}

/*
 * Record in the table of name changes when this inode was last known to be current. Otherwise, once
 * the inode is gone, the result of an earlier lookup could bring back an older version.
 */
static void remove_name_locked(struct ns *ns, struct inode *inode) REQUIRES(ns_lock)
{
	if (inode->attached) {
		struct file_state state = inode_state(inode);
		int64_t changed_at = inode->file ? state.stored_at : inode->changed_at;
		int64_t seen_at = MAX(inode->meta_at, inode->validated_at);

		name_changes_outdate_locked(ns, inode->parent, inode->name,
					    state.broken ? clock_now() : MAX(changed_at, seen_at));
		leave_parent_locked(ns, inode);
	}
	release_number_locked(ns, inode);
}

void inode_retain_locked(struct ns *ns, struct inode *inode)
{
	if (inode->attached && !inode->retained) {
		inode->retained = true;
		inode->refs++;
		if (!inode->file) {
			ns->evictable++;
			schedule_eviction_locked(ns);
		}
	}
}

void inode_unretain_locked(struct ns *ns, struct inode *inode)
{
	if (inode->retained) {
		inode->retained = false;
		ns->evictable -= !inode->file;
		inode_put_locked(ns, inode, 1);
	}
}

void inode_detach_locked(struct ns *ns, struct inode *inode)
{
	remove_name_locked(ns, inode);
	inode_unretain_locked(ns, inode);
}

void inode_move_locked(struct ns *ns, struct inode *inode, struct inode *dir, char *name)
{
	struct inode *old_dir = inode->parent;

	dir->refs++;
	if (inode->attached)
		leave_parent_locked(ns, inode);
	free(inode->name);
	inode->name = name;
	inode->parent = dir;
	inode_put_locked(ns, old_dir, 1);
	inode_attach_locked(ns, inode);
}

/* A file that only an O_PATH descriptor has kept alive has given up its number. */
void inode_link_locked(struct ns *ns, struct inode *inode, struct inode *dir, char *name)
{
	struct ns_key key;

	inode->unnamed = inode->unlinked = false;
	inode_move_locked(ns, inode, dir, name);
	inode_retain_locked(ns, inode);
	inode_key_locked(inode, &key);
	if (!inode->numbered)
		assign_number_locked(ns, inode, key.text);
}

void inode_touch_locked(struct ns *ns, struct inode *inode)
{
	inode->used_at = clock_now();
	DL_DELETE(ns->all, inode);
	DL_APPEND(ns->all, inode);
}

void inode_use_locked(struct ns *ns, struct inode *inode)
{
	inode->refs++;
	inode_touch_locked(ns, inode);
}

void inode_closed_locked(struct ns *ns, struct inode *inode)
{
	inode->opens--;
	release_number_locked(ns, inode);
	inode_put_locked(ns, inode, 1);
}

/* Freeing an inode drops its reference to its parent, so this goes up the tree. */
void inode_put_locked(struct ns *ns, struct inode *inode, uint64_t refs)
{
	while (inode->parent && (inode->refs -= refs) == 0) {
		struct inode *parent = inode->parent;

		if (!inode->file && inode->attached)
			dir_names_save_locked(ns, inode);
		remove_name_locked(ns, inode);
		free_locked(ns, inode);
		inode = parent;
		refs = 1;
	}
}

void ns_forget(struct ns *ns, struct inode *inode, uint64_t lookups)
{
	LOCK_GUARD(&ns->lock);

	inode_put_locked(ns, inode, lookups);
}

int inode_tree_init(struct ns *ns)
{
	ASSUME_LOCKED(&ns->lock);
	ns->root = alloc_locked(ns, "", S_IFDIR);
	ns->changes = name_changes_create();
	if (!ns->root || !ns->changes || name_table_init(&ns->names))
		return -ENOMEM;
	ns->root->number = ROOT_NUMBER;
	ns->root->attached = true;
	ns->root->has_marker = true; /* the root exists without a marker, so none need be made */
	return 0;
}

void inode_tree_fini(struct ns *ns)
{
	struct inode *inode, *following;

	ASSUME_LOCKED(&ns->lock);
	HASH_CLEAR(by_number, ns->numbers);
	DL_FOREACH_SAFE(ns->all, inode, following)
		free_locked(ns, inode);
	dir_names_fini(ns);
	name_table_fini(&ns->names);
	free(ns->changes);
}
