/*
 * inode.h: the tree of inodes, with their references and inode numbers.
 *
 * An inode is "attached" while its name in its parent leads to it. Once it has been unlinked, or
 * replaced by another version, it is detached, and lives on only for those who still refer to it.
 *
 * Threading: the namespace's lock guards the tree. It is taken before the locks of the listing
 *            cache and the data cache, and nothing sleeps under it (base/nosleep.h).
 */
#pragma once

#include <stdatomic.h>

#include "base/hash.h"
#include "base/lock.h"
#include "base/workq.h"
#include "ns/ns.h"
#include "ns/prefetch/create_run.h"
#include "ns/prefetch/listing_cache.h"

LOCK_CLASS(ns_lock);

struct inode {
	/* These are set before any other thread can see the inode, and need no lock. */
	mode_t type;
	uint32_t device;   /* the number of a device node; otherwise 0 */
	struct file *file; /* NULL for a directory */
	uint64_t number;
	uint64_t serial; /* unlike the number and the address, never given to another inode */

	/*
	 * A rename changes these under the namespace's lock. A thread that has pinned the inode's
	 * path may read them without it.
	 */
	struct inode *parent; /* holds a reference; NULL for the root */
	char *name;

	/* Under the namespace's lock. */
	uint64_t refs GUARDED_BY(ns_lock);  /* mainly from lookups, open handles and children */
	unsigned opens GUARDED_BY(ns_lock); /* open handles */
	unsigned pins GUARDED_BY(ns_lock);  /* path pins on it, or on anything below it */
	bool attached GUARDED_BY(ns_lock);
	bool unlinked GUARDED_BY(ns_lock); /* this mount has removed it, or renamed over it */
	bool frozen GUARDED_BY(ns_lock);   /* it is being renamed or removed; see path_pin.h */
	bool retained GUARDED_BY(ns_lock); /* see inode_retain_locked() */
	bool numbered GUARDED_BY(ns_lock); /* it is in the table of inode numbers */
	/* Handles open for writing, and queued retries, on it or on attached files below it. */
	unsigned writers GUARDED_BY(ns_lock);
	int64_t used_at GUARDED_BY(ns_lock); /* when it last moved to the end of the LRU list */
	/* When the inode was last known to match the store, or 0. Its name's ttl starts then. */
	int64_t validated_at GUARDED_BY(ns_lock);
	/*
	 * When it was last refreshed, or 0. No answer about the inode or its entries is trusted if
	 * it was asked for before then.
	 */
	int64_t forgotten_at GUARDED_BY(ns_lock);
	/*
	 * If another key hashes to this inode's number, the search for a free number starts this
	 * far above it. See inode_number_locked().
	 */
	uint64_t collision_offset GUARDED_BY(ns_lock);

	/*
	 * For a directory, the metadata of its marker. A file's metadata is kept in @file, and this
	 * is only what a listing has shown of it, until a HEAD or a GET brings all of it.
	 */
	struct fields meta GUARDED_BY(ns_lock);
	int64_t meta_at GUARDED_BY(ns_lock); /* when @meta was read or stored; 0 if never */
	/* @meta lacks the fields that a listing leaves out, so it must never be stored. */
	bool meta_is_listed GUARDED_BY(ns_lock);

	/* Only for a file, and also under the lock. */
	bool ever_opened GUARDED_BY(ns_lock);
	bool unnamed GUARDED_BY(ns_lock); /* it is @unlinked because it has had no name yet */
	bool queued GUARDED_BY(ns_lock);  /* it is in the retry queue */
	/* The kernel's cached pages may be out of date, so the next open must drop them. */
	bool page_cache_stale GUARDED_BY(ns_lock);
	/* file_state.reversions, as of the last time that the kernel was told to drop the pages. */
	unsigned reversions GUARDED_BY(ns_lock);
	/* What @missed_changes was when an open last made the kernel look the file up again. */
	unsigned missed_at_last_estale GUARDED_BY(ns_lock);
	unsigned bypassers GUARDED_BY(ns_lock); /* handles whose writes bypass the page cache */
	int64_t renamed_at GUARDED_BY(ns_lock); /* by this mount, by clock_wall(); or 0 */
	/* If it was made with O_EXCL, the id of its maker's run (thread_runs.h); or else 0. */
	uint64_t made_in_run GUARDED_BY(ns_lock);
	struct flock_entry *flock GUARDED_BY(ns_lock); /* see locks/flock_table.h */
	unsigned flock_users GUARDED_BY(ns_lock); /* handles on which flock() has been called */
	unsigned growths GUARDED_BY(ns_lock); /* file_state.growths, as the kernel was last told */
	/* The updates of kernel_size.h that are under way, and how long replies wait for them. */
	unsigned tail_updates GUARDED_BY(ns_lock);
	int64_t tail_awaited_until GUARDED_BY(ns_lock);
	bool catching_up GUARDED_BY(ns_lock);  /* opens must wait; see locks/locked_file.h */
	bool polling GUARDED_BY(ns_lock);      /* ns_follow() is asking the store about it */
	int64_t polled_at GUARDED_BY(ns_lock); /* when that was last done, or found needless */

	/* Only for a file, and used without the lock. */
	atomic_uint missed_changes; /* how many changes to it the kernel has not seen */
	_Atomic pid_t last_changer; /* shared by its handles; see close_rule.h */

	/* Only for a directory, and under the lock. */
	struct inode *children GUARDED_BY(ns_lock); /* the attached ones, linked by @sibling_next */
	bool has_marker GUARDED_BY(ns_lock);	    /* false if that is not known */
	/*
	 * An empty object exists under the directory's key minus the final slash (the "bare key").
	 * That object may be an old-style directory marker; see ops/dir_marker.h.
	 */
	bool has_bare_key GUARDED_BY(ns_lock);
	/* How many new files lookups have found here since a program last read one of them. */
	unsigned unread_files GUARDED_BY(ns_lock);
	time_t marker_time GUARDED_BY(ns_lock); /* the marker's Last-Modified, or 0 */
	/* Every reply about its entries that was asked for before this time may be outdated. */
	int64_t changed_at GUARDED_BY(ns_lock);
	int64_t reread_until GUARDED_BY(ns_lock); /* see REREAD_TIME in ops/readdir.c */
	pid_t reader GUARDED_BY(ns_lock); /* a thread that is in the middle of reading it, or 0 */
	int64_t added_at GUARDED_BY(ns_lock); /* when this mount last made an entry here, or 0 */
	/* When this mount last changed its entries or saw a change, or 0. Shown as the mtime. */
	struct timespec modified_at GUARDED_BY(ns_lock);
	struct dir_names *names GUARDED_BY(ns_lock); /* or NULL; see dir_names.h */
	struct lookup_miss last_miss GUARDED_BY(ns_lock);
	struct create_run create_run GUARDED_BY(ns_lock);

	struct dir_listing listing; /* under the listing cache's lock */

	/* Its places in the namespace's lists and tables, all under the namespace's lock. */
	struct inode *prev, *next;		   /* all inodes */
	struct inode *sibling_prev, *sibling_next; /* the parent's children */
	struct inode *queue_prev, *queue_next;	   /* the retry queue */
	struct inode *expiry_prev, *expiry_next;   /* the expiry queue; NULL if it is not there */
	struct inode *bucket_next;		   /* the name table */
	uint64_t name_hash;
	UT_hash_handle by_number;

	struct work reap; /* frees the inode on another thread, if that may need disk I/O */
};

/* Make the root and the table of names. Return: 0 or -ENOMEM. */
int inode_tree_init(struct ns *ns);

/* Free every inode, whatever references are left. No other thread may be using any. */
void inode_tree_fini(struct ns *ns);

/* The inode number that an inode for @key would get if it were made now. */
uint64_t inode_number_locked(struct ns *ns, const char *key) REQUIRES(ns_lock);

/* Return: the inode that has this number, without a new reference; or NULL. */
struct inode *inode_with_number_locked(struct ns *ns, uint64_t number) REQUIRES(ns_lock);

/* Return: the attached inode @name in @dir, without a new reference; or NULL. */
struct inode *inode_child_locked(struct ns *ns, struct inode *dir, const char *name)
	REQUIRES(ns_lock);

/*
 * Step through @top and all the inodes that are attached below it, parents first. Start with
 * @inode equal to @top. Return: the next inode, or NULL at the end.
 */
struct inode *inode_walk_locked(struct inode *top, struct inode *inode) REQUIRES(ns_lock);

/*
 * Attach a new inode, with one reference, under a name that is free. For a file, @object is as
 * for file_create().
 */
int inode_add_locked(struct ns *ns, struct inode *dir, const char *name, mode_t type,
		     const struct store_object *object, struct inode **out) REQUIRES(ns_lock);

/* Make a new file in @dir, with one reference. It stays detached until inode_link_locked(). */
int inode_add_unnamed_locked(struct ns *ns, struct inode *dir, struct inode **out)
	REQUIRES(ns_lock);

/* Mark the inode as recently used. The second function also takes a reference. */
void inode_touch_locked(struct ns *ns, struct inode *inode) REQUIRES(ns_lock);
void inode_use_locked(struct ns *ns, struct inode *inode) REQUIRES(ns_lock);

/* Drop @refs references. The last one frees the inode. */
void inode_put_locked(struct ns *ns, struct inode *inode, uint64_t refs) REQUIRES(ns_lock);

/* A handle on the inode has been closed. This drops the handle's reference. */
void inode_closed_locked(struct ns *ns, struct inode *inode) REQUIRES(ns_lock);

/*
 * Take an extra reference that keeps the inode in memory until it is detached or evicted. A renamed
 * inode needs that, as its number is a hash of its old key, and would change if the inode were
 * freed and looked up again. So does one that has just replaced another, until the kernel asks.
 */
void inode_retain_locked(struct ns *ns, struct inode *inode) REQUIRES(ns_lock);

/* Undo inode_retain_locked(), if the inode is retained. That may free it. */
void inode_unretain_locked(struct ns *ns, struct inode *inode) REQUIRES(ns_lock);

/* Give a detached inode its name back, which must be free. */
void inode_attach_locked(struct ns *ns, struct inode *inode) REQUIRES(ns_lock);

/* Remove the inode from its parent. That may free it, unless the caller has a reference. */
void inode_detach_locked(struct ns *ns, struct inode *inode) REQUIRES(ns_lock);

/*
 * Attach @inode as @name in @dir. The name must be free, and the inode must have no pins. The inode
 * takes ownership of @name, which must come from malloc(). This call cannot fail, because the
 * rename has already happened in the store.
 */
void inode_move_locked(struct ns *ns, struct inode *inode, struct inode *dir, char *name)
	REQUIRES(ns_lock);

/* Like inode_move_locked(), but give an unnamed file its first name. */
void inode_link_locked(struct ns *ns, struct inode *inode, struct inode *dir, char *name)
	REQUIRES(ns_lock);

/* The state of the inode's file. For a directory, all its fields are zero. */
struct file_state inode_state(const struct inode *inode);

/*
 * Whether a file with this @state has to give up its name, whatever the store may say. An open file
 * whose version has been replaced may yet follow the new one.
 */
static inline bool inode_is_beyond_use_locked(const struct inode *inode,
					      const struct file_state *state) REQUIRES(ns_lock)
{
	return state->broken && (state->error || !inode->opens);
}

/* Copy the metadata to @out, as far as it is known. It is only for showing, and not for storing. */
int inode_get_meta_locked(const struct inode *inode, struct fields *out) REQUIRES(ns_lock);

/* Whether this file, or a file below this directory, may have changes that the store lacks. */
bool inode_unsaved_locked(const struct inode *inode) REQUIRES(ns_lock);

/*
 * Add @change to the writer count of @inode and of each directory above it. A directory with a
 * writer below it stays in the tree, even if the store has no key there yet.
 */
void inode_count_writers_locked(struct inode *inode, int change) REQUIRES(ns_lock);
