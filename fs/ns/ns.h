/*
 * ns.h: the namespace: names, inodes, attributes and open files, with no word of FUSE.
 *
 * An inode follows its own commits and no others. When the store shows another version under
 * its name, a new inode takes the name, and handles on the old one keep the old one. So the
 * kernel's page cache, which belongs to the inode, never holds two versions.
 *
 * -ESTALE from a call on a name or an inode means that the name has to be looked up again, which
 * the kernel does by itself.
 *
 * Ownership: each ns_entry that is returned counts as one lookup, which ns_forget() undoes.
 * Threading: any thread; one at a time for each directory handle. The caller keeps apart changes
 *            to one directory or to one inode's attributes, and renames between directories, as
 *            the kernel does.
 * Blocking:  all but root, hold, forget, announce, end_of, peek, opendir and closedir may wait
 *            for the store.
 */
#pragma once

#include <limits.h>

#include "base/workq.h"
#include "cache/file.h"
#include "process/close_rule.h"

struct ns;
struct inode;
struct ns_dir;

/* How objects are shown. */
struct ns_owner {
	uid_t uid; /* the three stand in for what an object does not say */
	gid_t gid;
	mode_t umask;
	unsigned forced; /* a mask of enum attr: these apply even to what it does say */
};

struct ns_config {
	struct store *store; /* borrowed, as is the cache */
	struct cache *cache;
	int64_t ttl;
	struct ns_owner owner;
	bool attrs;	  /* they are read from objects, and stored */
	bool enforced;	  /* access is decided by them, so a lookup may never guess */
	bool hide_set_id; /* show no file as set-user-id or set-group-id */
	size_t files_max; /* past so many inodes of files, the least used are given up */
};

struct ns_entry {
	struct inode *inode;
	struct stat attr;
	int64_t name_ttl, attr_ttl; /* how much longer each may be trusted */
	bool guessed;		    /* only the type, number and size are sure */
};

/* Who makes a new inode, and with what permissions. */
struct ns_maker {
	uid_t uid;
	gid_t gid;
	mode_t mode;
};

struct ns_file {
	struct file_handle *handle;
	unsigned access;	/* a mask of enum file_access */
	bool bypass_page_cache; /* a lone writer of an empty file gains nothing from it */
	bool page_cache_valid;
	atomic_bool outdated;	 /* the caller's, as is the next: it was refused a direct append */
	struct open_users users; /* zero at first, but for what its file shares */

	/* Private to the namespace. */
	struct ns *ns;
	struct inode *inode;
	unsigned unheard; /* the inode's, when it was opened */
	struct work release;
	struct ns_file *prev, *next;
};

int ns_create(const struct ns_config *config, struct ns **out);

/*
 * For a store with a prefix, before any other call: keep the root's attributes in the prefix's
 * marker, and read that. Return: 0, even if the store fails; or -ENOMEM.
 */
int ns_use_root_marker(struct ns *ns);

/*
 * Close all that is still open, which commits it. @cut_off: programs may still have been using it.
 * Return: the first error of a file that was unsaved.
 */
int ns_close_all(struct ns *ns, bool cut_off);
void ns_destroy(struct ns *ns); /* after ns_close_all(). Waits for HEADs that were sent ahead. */

/*
 * Have @drop called, on a thread of the namespace and under no lock, for each name that the caller
 * should forget; or, with no name, for an inode whose attributes and pages it should. NULL ends
 * that. Return: whether a call of the previous one is still under way.
 */
bool ns_set_dropper(struct ns *ns, void (*drop)(void *context, struct inode *dir, const char *name),
		    void *context);

/* The caller has missed a change to @name in @inode, or with NULL to @inode: have that dropped. */
void ns_announce(struct ns *ns, struct inode *inode, const char *name);

/* Where an append goes. The caller has @believed a size, and after an announcement may be wrong. */
uint64_t ns_end_of(struct inode *inode, uint64_t believed);

/* Whether the file has been announced since it was opened, so that the caller's size may be old. */
bool ns_missed_change(const struct ns_file *open);

struct ns_status {
	uint64_t inodes, listing_bytes;
	unsigned writers;  /* handles, until their close is over */
	unsigned releases; /* that are committing in the background */
};

void ns_status(struct ns *ns, struct ns_status *out);

struct inode *ns_root(struct ns *ns);

/* Until @time, the names in the root come with a name_ttl of 0, so that each use is a lookup. */
void ns_uncache_root_names(struct ns *ns, int64_t time);

/* One more lookup of @inode; or of what is known as @name in it, which may be NULL. */
struct inode *ns_hold(struct ns *ns, struct inode *inode, const char *name);
void ns_forget(struct ns *ns, struct inode *inode, uint64_t lookups);

/* On -ENOENT, @out->name_ttl says how long the absence may be trusted. */
int ns_lookup(struct ns *ns, struct inode *dir, const char *name, struct ns_entry *out);
int ns_mkdir(struct ns *ns, struct inode *dir, const char *name, const struct ns_maker *maker,
	     struct ns_entry *out);

/* Store a symbolic link to @target; or, if that is NULL, an empty file. */
int ns_make(struct ns *ns, struct inode *dir, const char *name, const char *target,
	    const struct ns_maker *maker, struct ns_entry *out);
int ns_readlink(struct ns *ns, struct inode *inode, char out[PATH_MAX]);
int ns_unlink(struct ns *ns, struct inode *dir, const char *name);
int ns_rmdir(struct ns *ns, struct inode *dir, const char *name);
int ns_rename(struct ns *ns, struct inode *dir, const char *name, struct inode *new_dir,
	      const char *new_name, bool replace);

/* These take no lookup. A peek shows what is known without asking the store. */
int ns_getattr(struct ns *ns, struct inode *inode, struct ns_entry *out);
int ns_peek(struct ns *ns, struct inode *inode, struct ns_entry *out);
int ns_setattr(struct ns *ns, struct inode *inode, const struct attrs *wanted);

/* Values and lists are added to @out. A NULL @value removes. @flags are those of setxattr(2). */
int ns_getxattr(struct ns *ns, struct inode *inode, const char *name, struct strbuf *out);
int ns_listxattr(struct ns *ns, struct inode *inode, struct strbuf *out);
int ns_setxattr(struct ns *ns, struct inode *inode, const char *name, const void *value, size_t len,
		int flags);

/* @flags are those of open(2). */
int ns_open(struct ns *ns, struct inode *inode, int flags, struct ns_file **out);
int ns_open_new(struct ns *ns, struct inode *dir, const char *name, int flags,
		const struct ns_maker *maker, struct ns_entry *entry, struct ns_file **out);
int ns_close(struct ns *ns, struct ns_file *open);
void ns_release(struct ns *ns,
		struct ns_file *open); /* the same, but a commit is in the background */

/* A close has failed. Other processes may hold the file long after, so its retries begin now. */
void ns_note_failure(struct ns *ns, struct inode *inode);

/* Fill in what is about the file. Quick. */
void ns_describe_close(const struct ns_file *open, struct close_facts *facts);

/* Before anything is served: take up the files that an earlier mount left waiting. */
void ns_resume(struct ns *ns);

enum ns_sync {
	NS_SYNC_CLOSED,
	NS_SYNC_CLOSED_IN_HASTE, /* a store that is down is given up on within seconds */
	NS_SYNC_OPEN_TOO,	 /* in haste too. Rewrites are left alone. */
};

/* Store the files at and below @top. Those that only "s3rdmafs recover" can store are no error. */
int ns_sync(struct ns *ns, struct inode *top, enum ns_sync manner);

/* How many files at and below @top have been closed, and are kept on disk. */
int ns_count_kept(struct ns *ns, struct inode *top, uint64_t *out);

/* As kept_store() and kept_discard(), for a change that may be a waiting file's. */
int ns_store_kept(struct ns *ns, const char *id, bool replace, struct err *err);
int ns_discard_kept(struct ns *ns, const char *id, struct err *err);

struct ns_dirent {
	char name[NAME_MAX + 1];
	uint64_t number;
	mode_t type; /* 0 if it takes a lookup to tell */
};

int ns_opendir(struct ns *ns, struct inode *dir, struct ns_dir **out);
void ns_closedir(struct ns *ns, struct ns_dir *handle);

/*
 * Get the entry at *@position, and move that on to the next. A position keeps its entry until 0 is
 * read again, which starts afresh. Return: 0; -ENOENT past the end; -EAGAIN if it takes a request
 * and @may_wait is false; -EINVAL for a position that was never given; or the store's error.
 */
int ns_readdir(struct ns *ns, struct ns_dir *handle, uint64_t *position, bool may_wait,
	       struct ns_dirent *out);
