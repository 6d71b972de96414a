#include "inode.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "ns/kept/retry.h"
#include "ns/lookup/result.h"
#include "ns/lookup/root_marker.h"

enum {
	ROOT_NUMBER = 1,
	CLOSERS = 64,
	MOVERS = 32
};

void inode_key_locked(const struct inode *inode, struct key *out)
{
	size_t end = 0, room = sizeof(out->text) - 1;

	for (const struct inode *each = inode; each->parent; each = each->parent)
		end += strlen(each->name) + !each->file;
	out->text[MIN(end, room)] = '\0';
	for (; inode->parent; inode = inode->parent) {
		size_t len = strlen(inode->name);

		if (!inode->file && --end < room)
			out->text[end] = '/';
		end -= len;
		if (end < room)
			memcpy(out->text + end, inode->name, MIN(len, room - end));
	}
}

int key_join(const struct ns *ns, const struct key *dir, const char *name, const char *suffix,
	     struct key *out)
{
	size_t len = snprintf(out->text, sizeof(out->text), "%s%s%s", dir->text, name, suffix);

	if (strlen(name) > NAME_MAX || len > ns->config.store->key_max)
		return -ENAMETOOLONG;
	return utf8_valid(name) ? 0 : -EILSEQ;
}

struct inode *inode_child_locked(struct inode *dir, const char *name)
{
	struct inode *child;

	HASH_FIND(by_name, dir->children, name, strlen(name), child);
	return child;
}

struct inode *ns_hold(struct ns *ns, struct inode *inode, const char *name)
{
	LOCK_GUARD(&ns->lock);

	if (name)
		inode = inode_child_locked(inode, name);
	if (inode)
		inode->refs++;
	return inode;
}

struct inode *inode_walk_locked(struct inode *top, struct inode *inode)
{
	if (inode->children)
		return inode->children;
	while (inode != top && !inode->by_name.next)
		inode = inode->parent;
	return inode == top ? NULL : inode->by_name.next;
}

static struct inode *holder_of_locked(struct ns *ns, uint64_t number)
{
	struct inode *holder;

	HASH_FIND(by_number, ns->numbers, &number, sizeof(number), holder);
	return holder;
}

/*
 * A key has the same number on every mount; or a higher one, if that is taken. Files that are all
 * renamed from one temporary name make a long run of those.
 */
uint64_t inode_number_locked(struct ns *ns, const char *key)
{
	uint64_t own = key_number(key), number = own;
	struct inode *first = holder_of_locked(ns, own);

	if (!first)
		return own;
	for (number += first->chain; holder_of_locked(ns, number);)
		number++;
	first->chain = number - own;
	return number;
}

static struct inode *inode_alloc(struct ns *ns, const char *name, mode_t type)
{
	struct inode *inode = calloc(1, sizeof(*inode));

	if (inode)
		inode->name = strdup(name);
	if (!inode || !inode->name) {
		free(inode);
		return NULL;
	}
	inode->type = type;
	inode->refs = 1;
	DL_APPEND(ns->all, inode);
	ns->count++;
	ns->droppable += type != S_IFDIR;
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
static void inode_free(struct ns *ns, struct inode *inode)
{
	DL_DELETE(ns->all, inode);
	ns->count--;
	ns->droppable -= inode->type != S_IFDIR;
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

static bool attach_locked(struct inode *inode)
{
	HASH_ADD_KEYPTR(by_name, inode->parent->children, inode->name, strlen(inode->name), inode);
	inode->attached = HASH_ADDED(inode->by_name);
	if (inode->attached && inode->writers)
		inode_count_writers_locked(inode->parent, inode->writers);
	return inode->attached;
}

static void leave_parent_locked(struct inode *inode)
{
	HASH_DELETE(by_name, inode->parent->children, inode);
	inode->attached = false;
	if (inode->writers)
		inode_count_writers_locked(inode->parent, -(int)inode->writers);
}

static bool number_locked(struct ns *ns, struct inode *inode, const char *key)
{
	inode->number = inode_number_locked(ns, key);
	HASH_ADD(by_number, ns->numbers, number, sizeof(inode->number), inode);
	inode->numbered = HASH_ADDED(inode->by_number);
	return inode->numbered;
}

int inode_add_locked(struct ns *ns, struct inode *dir, const char *name, mode_t type,
		     const struct store_object *object, struct inode **out)
{
	struct key dir_key, key;
	struct inode *inode;
	int ret;

	inode_key_locked(dir, &dir_key);
	ret = key_join(ns, &dir_key, name, type == S_IFDIR ? "/" : "", &key);
	if (ret)
		return ret;
	inode = inode_alloc(ns, name, type);
	if (!inode)
		return -ENOMEM;
	inode->parent = dir;
	dir->refs++;
	if ((type != S_IFDIR && file_create(ns->config.cache, key.text, object, &inode->file)) ||
	    !number_locked(ns, inode, key.text) || !attach_locked(inode)) {
		inode_put_locked(ns, inode, 1);
		return -ENOMEM;
	}
	if (inode->file)
		drop_excess_locked(ns);
	*out = inode;
	return 0;
}

struct file_state inode_state(const struct inode *inode)
{
	struct file_state state = { 0 };

	if (inode->file)
		file_state(inode->file, &state);
	return state;
}

bool inode_unsaved_locked(const struct inode *inode)
{
	return inode->file ? inode_state(inode).unsaved : inode->writers > 0;
}

/* Its successor can have the number, once no program can see this one any more. */
static void release_number_locked(struct ns *ns, struct inode *inode)
{
	if (inode->numbered && !inode->attached && !inode->opens) {
		HASH_DELETE(by_number, ns->numbers, inode);
		inode->numbered = false;
	}
}

/* What it knew must outlast it, or older news could take its place. */
static void unname_locked(struct ns *ns, struct inode *inode)
{
	if (inode->attached) {
		struct file_state state = inode_state(inode);

		news_outdate_locked(
			ns, inode->parent, inode->name,
			state.broken ? clock_now()
				     : MAX(MAX(state.stored_at, inode->meta_at), inode->seen_at));
		leave_parent_locked(inode);
	}
	release_number_locked(ns, inode);
}

void inode_keep_locked(struct ns *ns, struct inode *inode)
{
	if (inode->attached && !inode->kept) {
		inode->kept = true;
		inode->refs++;
		if (!inode->file) {
			ns->droppable++;
			drop_excess_locked(ns);
		}
	}
}

void inode_let_go_locked(struct ns *ns, struct inode *inode)
{
	if (inode->kept) {
		inode->kept = false;
		ns->droppable -= !inode->file;
		inode_put_locked(ns, inode, 1);
	}
}

void inode_detach_locked(struct ns *ns, struct inode *inode)
{
	unname_locked(ns, inode);
	inode_let_go_locked(ns, inode);
}

int new_name_init(struct new_name *name, const char *text)
{
	*name = (struct new_name){ .text = strdup(text) };
	if (name->text)
		HASH_ADD_KEYPTR(by_name, name->table, "/", 1, &name->filler);
	if (name->table)
		return 0;
	free(name->text);
	return -ENOMEM;
}

void new_name_fini(struct new_name *name)
{
	HASH_CLEAR(by_name, name->table);
	free(name->text);
}

/* uthash allocates only to make a table or to expand one, and the next addition can do that. */
static void attach_without_memory_locked(struct inode *inode, struct new_name *name)
{
	struct inode *dir = inode->parent, *filler = dir->children ? NULL : &name->filler;
	UT_hash_table *table;
	unsigned noexpand;

	if (filler) {
		dir->children = filler;
		name->table = NULL;
	}
	table = dir->children->by_name.tbl;
	noexpand = table->noexpand;
	table->noexpand = true;
	attach_locked(inode);
	table->noexpand = noexpand;
	if (filler)
		HASH_DELETE(by_name, dir->children, filler);
}

void inode_move_locked(struct ns *ns, struct inode *inode, struct inode *dir, struct new_name *name)
{
	struct inode *old_dir = inode->parent;

	dir->refs++;
	if (inode->attached)
		leave_parent_locked(inode);
	free(inode->name);
	inode->name = name->text;
	name->text = NULL;
	inode->parent = dir;
	inode_put_locked(ns, old_dir, 1);
	attach_without_memory_locked(inode, name);
}

void inode_use_locked(struct ns *ns, struct inode *inode)
{
	inode->refs++;
	DL_DELETE(ns->all, inode);
	DL_APPEND(ns->all, inode);
}

void inode_closed_locked(struct ns *ns, struct inode *inode)
{
	inode->opens--;
	release_number_locked(ns, inode);
	inode_put_locked(ns, inode, 1);
}

void inode_put_locked(struct ns *ns, struct inode *inode, uint64_t refs)
{
	while (inode->parent && (inode->refs -= refs) == 0) {
		struct inode *parent = inode->parent;

		unname_locked(ns, inode);
		inode_free(ns, inode);
		inode = parent;
		refs = 1;
	}
}

void ns_forget(struct ns *ns, struct inode *inode, uint64_t lookups)
{
	LOCK_GUARD(&ns->lock);

	inode_put_locked(ns, inode, lookups);
}

struct inode *ns_root(struct ns *ns)
{
	return ns->root;
}

void ns_status(struct ns *ns, struct ns_status *out)
{
	LOCK_GUARD(&ns->lock);

	*out = (struct ns_status){ ns->count, listings_size(&ns->listings), ns->writers,
				   ns->releases };
}

int ns_create(const struct ns_config *config, struct ns **out)
{
	struct ns *ns = calloc(1, sizeof(*ns));

	if (!ns)
		return -ENOMEM;
	ns->config = *config;
	clock_gettime(CLOCK_REALTIME, &ns->started);
	nosleep_mutex_init(&ns->lock);
	pthread_cond_init(&ns->visits_changed, NULL);
	listings_init(&ns->listings, config->store, config->cache, config->ttl);
	ns->root = inode_alloc(ns, "", S_IFDIR);
	ns->changes = news_changes_create();
	if (retries_init(ns) || !ns->root || !ns->changes ||
	    mime_load(MIME_TYPES_PATH, &ns->mime) || workq_create("rename", MOVERS, &ns->movers) ||
	    workq_create("close", CLOSERS, &ns->closers) || workq_create("drop", 1, &ns->dropper) ||
	    workq_create("reap", 1, &ns->reaper)) {
		ns_destroy(ns);
		return -ENOMEM;
	}
	ns->root->number = ROOT_NUMBER;
	ns->root->attached = ns->root->has_marker = true; /* it exists without one */
	*out = ns;
	return 0;
}

/* The kernel need not forget anything before it unmounts. */
void ns_destroy(struct ns *ns)
{
	struct inode *inode, *following;

	retries_fini(ns);
	root_marker_destroy(ns->root_marker);
	if (ns->dropper)
		workq_destroy(ns->dropper);
	if (ns->closers)
		workq_destroy(ns->closers);
	if (ns->movers)
		workq_destroy(ns->movers);
	ns_close_dirs(ns);
	HASH_CLEAR(by_number, ns->numbers);
	DL_FOREACH(ns->all, inode)
		HASH_CLEAR(by_name, inode->children);
	DL_FOREACH_SAFE(ns->all, inode, following)
		inode_free(ns, inode);
	if (ns->reaper)
		workq_destroy(ns->reaper);
	listings_fini(&ns->listings);
	mime_free(ns->mime);
	free(ns->changes);
	pthread_cond_destroy(&ns->visits_changed);
	pthread_mutex_destroy(&ns->lock);
	free(ns);
}
