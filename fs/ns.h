/*
 * ns.h: the namespace: names, inodes and open files, with no word of FUSE.
 *
 * An inode follows its own commits and no others. When the store shows another version under
 * its name, a new inode takes the name, and handles on the old one keep the old one. So the
 * kernel's page cache, which belongs to the inode, never holds two versions.
 *
 * Ownership: each ns_entry that is returned counts as one lookup, which ns_forget() undoes.
 * Threading: any thread; one at a time for each directory handle.
 * Blocking:  all but root, forget, getattr, opendir and closedir may wait for the store.
 */
#pragma once

#include <sys/stat.h>

#include "cache/file.h"

struct ns;
struct inode;
struct ns_dir;

struct ns_config {
	struct store *store; /* borrowed, as is the cache */
	struct cache *cache;
	int64_t ttl;
	uid_t uid;
	gid_t gid;
	mode_t umask;
};

struct ns_entry {
	struct inode *inode;
	struct stat attr;
	int64_t name_ttl; /* how much longer the name may be trusted */
	bool attr_stable; /* only calls on this inode can change @attr */
};

struct ns_file {
	struct file_handle *handle;
	unsigned access;	/* a mask of enum file_access */
	bool bypass_page_cache; /* a lone writer of an empty file gains nothing from it */
	bool page_cache_valid;

	/* Private to the namespace. */
	struct inode *inode;
	struct ns_file *prev, *next;
};

int ns_create(const struct ns_config *config, struct ns **out);

/*
 * Close all that is still open, which commits it. @cut_off: programs may still have been using it.
 * Return: the first error of a file that was unsaved.
 */
int ns_close_all(struct ns *ns, bool cut_off);
void ns_destroy(struct ns *ns); /* after ns_close_all() */

struct inode *ns_root(struct ns *ns);
void ns_forget(struct ns *ns, struct inode *inode, uint64_t lookups);

/* Takes no lookup. -ESTALE: its upload failed, so the name has to be looked up again. */
int ns_getattr(struct ns *ns, struct inode *inode, struct ns_entry *out);

/* On -ENOENT, @out->name_ttl says how long the absence may be trusted. */
int ns_lookup(struct ns *ns, struct inode *dir, const char *name, struct ns_entry *out);
int ns_mkdir(struct ns *ns, struct inode *dir, const char *name, struct ns_entry *out);
int ns_unlink(struct ns *ns, struct inode *dir, const char *name);
int ns_rmdir(struct ns *ns, struct inode *dir, const char *name);

/* @flags are those of open(2). -ESTALE: the name has to be looked up again. */
int ns_open(struct ns *ns, struct inode *inode, int flags, struct ns_file **out);
int ns_open_new(struct ns *ns, struct inode *dir, const char *name, int flags,
		struct ns_entry *entry, struct ns_file **out);
int ns_close(struct ns *ns, struct ns_file *open);

#define NS_DOT_ENTRIES 2

struct ns_dirent {
	const char *name; /* lasts until the next call on the handle */
	/* With no inode, only the type and number in @attr mean anything. */
	struct ns_entry entry;
};

int ns_opendir(struct ns *ns, struct inode *dir, struct ns_dir **out);
void ns_closedir(struct ns *ns, struct ns_dir *handle);

/*
 * Get the entry at @position, counting from 0; "." and ".." come first. A position keeps its
 * entry until 0 is read again, which starts afresh. If @lookup, the entry is looked up where the
 * listing allows. Return: 0; -ENOENT past the end; -EAGAIN if it takes a request and @may_wait
 * is false; or the store's error.
 */
int ns_readdir(struct ns *ns, struct ns_dir *handle, size_t position, bool lookup, bool may_wait,
	       struct ns_dirent *out);
