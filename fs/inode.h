/*
 * inode.h: the tree of inodes, and what news from the store does to it.
 *
 * News takes time to arrive, and may be older than a change that we made meanwhile. So each
 * piece carries the time at which it was asked for, and loses against anything known since.
 *
 * Threading: the namespace's lock guards all here. It comes before the locks of the cache, and
 *            is never held across the network.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/hash.h"
#include "ns.h"

struct inode {
	struct inode *parent; /* holds a reference; NULL for the root */
	struct file *file;    /* NULL for a directory */
	uint64_t number;
	uint64_t refs;		 /* lookups, handles and children */
	unsigned opens, writers; /* handles; a directory counts the writers anywhere below it */
	int64_t seen_at;	 /* when the store was last asked about it */
	bool attached;		 /* its name leads to it */
	bool numbered;		 /* it is in the table of numbers */
	bool unlinked;		 /* by us */

	unsigned bypassers;  /* handles that write around the kernel's page cache */
	bool cache_bypassed; /* and one has, since that was last emptied */

	struct inode *children;
	int64_t horizon; /* older news may miss a change of ours to a child that we no longer have
			  */
	bool has_marker;
	uint64_t last_miss; /* the hash of the name that was last found absent, and when */
	int64_t last_miss_at;

	UT_hash_handle by_name, by_number;
	struct inode *prev, *next;
	char key[]; /* ends in '/' for a directory, and is empty for the root */
};

struct ns {
	struct ns_config config;
	struct timespec started;
	atomic_bool warned_of_keys;

	pthread_mutex_t lock;
	struct inode *root, *all, *numbers;
	struct ns_file *files;
	struct ns_dir *dirs;
};

/* What the store held under a name. */
struct news {
	enum {
		NEWS_ABSENT,
		NEWS_FILE,
		NEWS_DIR
	} kind;
	int64_t asked_at;
	struct store_object object; /* NEWS_FILE */
	bool has_marker;	    /* NEWS_DIR; false if unknown */
};

struct key {
	char text[STORE_KEY_MAX + 1];
};

/* Needs no lock. Return: 0, -ENAMETOOLONG or -EILSEQ. */
int inode_key(const struct ns *ns, const struct inode *dir, const char *name, bool is_dir,
	      struct key *out);

struct inode *inode_child_locked(struct inode *dir, const char *name);

/*
 * Attach a new inode, with one reference, under a name that is free. For a file, @object is as
 * for file_create().
 */
int inode_add_locked(struct ns *ns, struct inode *dir, const char *name, bool is_dir,
		     const struct store_object *object, struct inode **out);
void inode_put_locked(struct ns *ns, struct inode *inode, uint64_t refs);
void inode_detach_locked(struct ns *ns, struct inode *inode);
void inode_closed_locked(struct ns *ns, struct inode *inode);

/* Whether it has changes, in it or below it, that news from the store cannot know of. */
bool inode_unsaved_locked(const struct inode *inode);
bool inode_broken_locked(const struct inode *inode);

/* Detach @inode if @news supersedes it, or else note that it is still true. */
void inode_revalidate_locked(struct ns *ns, struct inode *inode, const struct news *news);

/*
 * Take in @news of a name. Return: 0, with a reference in *@out; -ENOENT; or -EAGAIN if it is
 * too old to tell.
 */
int inode_learn_locked(struct ns *ns, struct inode *dir, const char *name, const struct news *news,
		       struct inode **out);

void inode_describe_locked(struct ns *ns, struct inode *inode, struct ns_entry *out);

/* The number that an inode made for @key now would get. */
uint64_t inode_number_locked(struct ns *ns, const char *key);

/* What is left of the time for which news asked for at @asked_at may be trusted. */
int64_t ns_trust_left(const struct ns *ns, int64_t asked_at);

/* lookup.c: ask the store, unless that has just been done. Needs no lock. Return: 0 or -EEXIST. */
int ns_confirm_absent(struct ns *ns, struct inode *dir, const char *name);

/* readdir.c */
void ns_close_dirs(struct ns *ns);
