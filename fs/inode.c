#include "inode.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"

enum {
	ROOT_NUMBER = 1,
	SECTOR_SIZE = 512
};

/* Programs size their buffers by it, and each request costs far more than its bytes do. */
#define PREFERRED_IO_SIZE MIB

int inode_key(const struct ns *ns, const struct inode *dir, const char *name, bool is_dir,
	      struct key *out)
{
	size_t len =
		snprintf(out->text, sizeof(out->text), "%s%s%s", dir->key, name, is_dir ? "/" : "");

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

/* A key has the same number on every mount; or the next one up, if that is taken. */
uint64_t inode_number_locked(struct ns *ns, const char *key)
{
	struct inode *holder;

	for (uint64_t number = MAX(hash_text(key) >> 1, ROOT_NUMBER + 1);; number++) {
		HASH_FIND(by_number, ns->numbers, &number, sizeof(number), holder);
		if (!holder)
			return number;
	}
}

static struct inode *inode_alloc(struct ns *ns, const char *key)
{
	size_t key_size = strlen(key) + 1;
	struct inode *inode = calloc(1, sizeof(*inode) + key_size);

	if (!inode)
		return NULL;
	memcpy(inode->key, key, key_size);
	inode->refs = 1;
	DL_APPEND(ns->all, inode);
	return inode;
}

static void inode_free(struct ns *ns, struct inode *inode)
{
	DL_DELETE(ns->all, inode);
	if (inode->file)
		file_destroy(inode->file);
	free(inode);
}

static bool attach_locked(struct ns *ns, struct inode *inode, size_t name_len)
{
	struct inode *dir = inode->parent;

	inode->number = inode_number_locked(ns, inode->key);
	HASH_ADD(by_number, ns->numbers, number, sizeof(inode->number), inode);
	inode->numbered = HASH_ADDED(inode->by_number);
	HASH_ADD_KEYPTR(by_name, dir->children, inode->key + strlen(dir->key), name_len, inode);
	inode->attached = HASH_ADDED(inode->by_name);
	return inode->numbered && inode->attached;
}

int inode_add_locked(struct ns *ns, struct inode *dir, const char *name, bool is_dir,
		     const struct store_object *object, struct inode **out)
{
	struct inode *inode;
	struct key key;
	int ret = inode_key(ns, dir, name, is_dir, &key);

	if (ret)
		return ret;
	inode = inode_alloc(ns, key.text);
	if (!inode)
		return -ENOMEM;
	inode->parent = dir;
	dir->refs++;
	if ((!is_dir && file_create(ns->config.cache, key.text, object, &inode->file)) ||
	    !attach_locked(ns, inode, strlen(name))) {
		inode_put_locked(ns, inode, 1);
		return -ENOMEM;
	}
	*out = inode;
	return 0;
}

/* A directory, or a file that was never made, has the state of an empty file that is saved. */
static struct file_state state_of(const struct inode *inode)
{
	struct file_state state = { 0 };

	if (inode->file)
		file_state(inode->file, &state);
	return state;
}

/* Its successor can have the number, once no program can see this one any more. */
static void release_number_locked(struct ns *ns, struct inode *inode)
{
	if (inode->numbered && !inode->attached && !inode->opens) {
		HASH_DELETE(by_number, ns->numbers, inode);
		inode->numbered = false;
	}
}

void inode_detach_locked(struct ns *ns, struct inode *inode)
{
	struct inode *dir = inode->parent;

	if (inode->attached) {
		int64_t stored_at = state_of(inode).stored_at;

		HASH_DELETE(by_name, dir->children, inode);
		inode->attached = false;
		dir->horizon = MAX(dir->horizon, MAX(inode->horizon, stored_at));
	}
	release_number_locked(ns, inode);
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

		inode_detach_locked(ns, inode);
		inode_free(ns, inode);
		inode = parent;
		refs = 1;
	}
}

bool inode_unsaved_locked(const struct inode *inode)
{
	return inode->file ? state_of(inode).unsaved : inode->writers > 0;
}

bool inode_broken_locked(const struct inode *inode)
{
	return state_of(inode).broken;
}

void inode_revalidate_locked(struct ns *ns, struct inode *inode, const struct news *news)
{
	struct file_state state = state_of(inode);
	bool same = inode->file
			    ? news->kind == NEWS_FILE && strcmp(news->object.etag, state.etag) == 0
			    : news->kind == NEWS_DIR;
	bool unsaved = inode->file ? state.unsaved : inode->writers > 0;

	if (!state.broken) {
		if (news->asked_at < MAX(inode->seen_at, state.stored_at) || (unsaved && !same))
			return;
		inode->seen_at = news->asked_at;
		inode->has_marker |= news->has_marker;
	}
	if (state.broken || !same)
		inode_detach_locked(ns, inode);
}

int inode_learn_locked(struct ns *ns, struct inode *dir, const char *name, const struct news *news,
		       struct inode **out)
{
	struct inode *inode = inode_child_locked(dir, name);
	int ret;

	if (inode)
		inode_revalidate_locked(ns, inode, news);
	if (inode && inode->attached) {
		inode->refs++;
		*out = inode;
		return 0;
	}
	if (news->asked_at < dir->horizon)
		return -EAGAIN;
	if (news->kind == NEWS_ABSENT)
		return -ENOENT;
	ret = inode_add_locked(ns, dir, name, news->kind == NEWS_DIR, &news->object, out);
	if (ret)
		return ret;
	(*out)->seen_at = news->asked_at;
	(*out)->has_marker = news->has_marker;
	return 0;
}

int64_t ns_trust_left(const struct ns *ns, int64_t asked_at)
{
	return MAX(clock_add(asked_at, ns->config.ttl) - clock_now(), 0);
}

void inode_describe_locked(struct ns *ns, struct inode *inode, struct ns_entry *out)
{
	struct file_state state = state_of(inode);
	struct timespec time = inode->file ? state.mtime : ns->started;

	*out = (struct ns_entry){
		.inode = inode,
		.name_ttl = ns_trust_left(ns, inode->seen_at),
		.attr_stable = !state.unsaved,
		.attr = {
			.st_ino = inode->number,
			.st_mode = (inode->file ? S_IFREG | 0666 : S_IFDIR | 0777) & ~ns->config.umask,
			/* On a directory, 1 tells find(1) that subdirectories are not counted. */
			.st_nlink = !inode->unlinked,
			.st_uid = ns->config.uid,
			.st_gid = ns->config.gid,
			.st_size = state.size,
			.st_blksize = PREFERRED_IO_SIZE,
			.st_blocks = align_up(state.size, SECTOR_SIZE) / SECTOR_SIZE,
			.st_atim = time,
			.st_mtim = time,
			.st_ctim = time,
		},
	};
}

int ns_getattr(struct ns *ns, struct inode *inode, struct ns_entry *out)
{
	LOCK_GUARD(&ns->lock);

	inode_describe_locked(ns, inode, out);
	return state_of(inode).error ? -ESTALE : 0;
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

int ns_create(const struct ns_config *config, struct ns **out)
{
	struct ns *ns = calloc(1, sizeof(*ns));

	if (ns)
		ns->root = inode_alloc(ns, "");
	if (!ns || !ns->root) {
		free(ns);
		return -ENOMEM;
	}
	ns->config = *config;
	ns->root->number = ROOT_NUMBER;
	ns->root->attached = ns->root->has_marker = true; /* it exists without one */
	clock_gettime(CLOCK_REALTIME, &ns->started);
	pthread_mutex_init(&ns->lock, NULL);
	*out = ns;
	return 0;
}

/* The kernel need not forget anything before it unmounts. */
void ns_destroy(struct ns *ns)
{
	struct inode *inode, *following;

	ns_close_dirs(ns);
	HASH_CLEAR(by_number, ns->numbers);
	DL_FOREACH(ns->all, inode)
		HASH_CLEAR(by_name, inode->children);
	DL_FOREACH_SAFE(ns->all, inode, following)
		inode_free(ns, inode);
	pthread_mutex_destroy(&ns->lock);
	free(ns);
}
