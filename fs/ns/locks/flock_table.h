/*
 * flock_table.h: which handles of this mount hold flock() on each file.
 *
 * A lock is on a key, and not on an inode: each version that another node stores gets a new inode,
 * and handles on all of those must exclude each other. A file that this mount unlinks keeps its
 * lock, but gives up the key, so that the next file of that name starts unlocked.
 *
 * Threading: the namespace's lock guards the table and its entries.
 */
#pragma once

#include "ns/inode/ns_state.h"

struct flock_entry {
	char *key;   /* NULL for a file that had no name when it was first locked */
	bool listed; /* it can be found by @key */
	unsigned refs;

	unsigned shared;	   /* how many handles hold a shared lock */
	struct ns_file *exclusive; /* holds the exclusive lock, or is waiting for the lease */
	struct lease *lease;	   /* NULL unless the exclusive lock holds across nodes */
	unsigned unlocking;	   /* how many of those handles are on their way out */
	pthread_cond_t changed;

	UT_hash_handle hh;
};

/*
 * Give @inode an entry if it has none, in @inode->flock. It keeps that until flock_table_leave().
 * Return: 0 or -ENOMEM.
 */
int flock_table_join_locked(struct ns *ns, struct inode *inode) REQUIRES(ns_lock);
void flock_table_leave_locked(struct ns *ns, struct inode *inode) REQUIRES(ns_lock);

struct flock_entry *flock_table_find_locked(struct ns *ns, const char *key) REQUIRES(ns_lock);
void flock_entry_put_locked(struct ns *ns, struct flock_entry *entry) REQUIRES(ns_lock);

/* This mount has removed or replaced the file @key. */
void flock_table_unlink(struct ns *ns, const char *key);
void flock_table_unlink_locked(struct ns *ns, const char *key) REQUIRES(ns_lock);

/* The entry takes ownership of @key. */
void flock_table_rename_locked(struct ns *ns, struct flock_entry *entry, char *key)
	REQUIRES(ns_lock);
