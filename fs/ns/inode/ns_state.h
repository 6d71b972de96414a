/* ns_state.h: the state of one namespace, which all of fs/ns shares. */
#pragma once

#include <pthread.h>

#include "base/clock.h"
#include "inode.h"
#include "name_table.h"

/* An eviction frees an extra 1/16 of files_max, so that the next eviction is not needed soon. */
#define EVICTION_SHARE 16

struct ns {
	/* These do not change while the mount is serving. */
	struct ns_config config;
	struct timespec started;
	struct mime *mime;
	struct inode *root;
	struct root_marker *root_marker; /* NULL unless the root's attributes are stored */
	struct workq *rename_workers, *close_workers, *pollers, *invalidator, *reaper;

	struct listing_cache listings; /* has its own lock */

	/* These are used without the lock. */
	_Atomic int64_t root_names_uncached_until;
	_Atomic int64_t expired_at; /* no earlier answer is within its ttl; see expire_all.h */
	atomic_uint releases;	    /* queued or running on @close_workers */
	/* The warning about keys that are invalid paths was logged. */
	atomic_bool warned_of_keys;
	_Atomic int64_t next_type_warning; /* see ops/new_attrs.c */
	atomic_bool has_folder_markers; /* a listing has shown a key that ends in FOLDER_SUFFIX */

	struct ns_lock lock;
	pthread_cond_t pins_changed; /* those who wait for invalidations sleep on it too */

	/* Under @lock. */
	struct name_table names GUARDED_BY(ns_lock);
	struct inode *numbers GUARDED_BY(ns_lock); /* a hash table by inode number */
	struct inode *all GUARDED_BY(ns_lock);	   /* every inode, the least recently used first */
	size_t count GUARDED_BY(ns_lock);	   /* of all inodes */
	size_t evictable GUARDED_BY(ns_lock);	   /* how many are files or retained directories */
	uint64_t next_serial GUARDED_BY(ns_lock);
	struct missing_name *missing_names GUARDED_BY(ns_lock);	 /* see missing_names.h */
	struct name_change *changes GUARDED_BY(ns_lock);	 /* see name_changes.h */
	struct thread_runs *thread_runs GUARDED_BY(ns_lock);	 /* see thread_runs.h */
	struct dir_names *saved_dirs GUARDED_BY(ns_lock);	 /* see dir_names.h */
	struct ns_file *files GUARDED_BY(ns_lock);		 /* the open file handles */
	unsigned writers GUARDED_BY(ns_lock);			 /* how many of those can write */
	struct kernel_retry *kernel_retries GUARDED_BY(ns_lock); /* see ops/kernel_retry.h */
	struct ns_dir *dirs GUARDED_BY(ns_lock);		 /* the open directory handles */
	struct create_run create_run GUARDED_BY(ns_lock);	 /* across all directories */
	struct background_rename *renames GUARDED_BY(ns_lock);	 /* see ops/background.h */
	struct flock_entry *flocks GUARDED_BY(ns_lock);		 /* see locks/flock_table.h */
	int64_t missing_expired_at GUARDED_BY(ns_lock); /* @expired_at, for missing names */
	int64_t kernel_expired_at GUARDED_BY(ns_lock); /* an @expired_at that the kernel knows of */

	/* The last HEAD for an open file has failed or is overdue, so nobody waits for the next. */
	bool polls_are_slow GUARDED_BY(ns_lock);

	/* When the time spent on listings for stat will have been made up for; see stat_dir.c. */
	int64_t dir_checks_paid_at GUARDED_BY(ns_lock);

	/* See recovery/retry.h. */
	struct retry_queue {
		struct workq *thread;
		struct work work;
		pthread_cond_t wake;

		/* Under the namespace's lock. */
		struct inode *queue GUARDED_BY(ns_lock); /* the oldest first */
		bool running GUARDED_BY(ns_lock);	 /* @work is queued or running */
		bool skip_pause GUARDED_BY(ns_lock);	 /* start the next round at once */
		bool attempting GUARDED_BY(ns_lock);	 /* a round is in progress */
		bool stopping GUARDED_BY(ns_lock);
	} retries;

	/* See invalidate.h. Under the namespace's lock. */
	struct {
		ns_invalidator *call GUARDED_BY(ns_lock);
		void *context GUARDED_BY(ns_lock);
		bool in_call GUARDED_BY(ns_lock);
	} drop;

	/* See invalidate_expire_locked(). */
	struct {
		struct work work;
		struct inode *queue GUARDED_BY(ns_lock); /* holds references; the oldest first */
		/* How many inodes have ever been queued, and how many of those are done. */
		uint64_t queued GUARDED_BY(ns_lock);
		uint64_t done GUARDED_BY(ns_lock);
	} expiry;

	/* See evict.h. */
	struct {
		struct work work;
		bool queued GUARDED_BY(ns_lock);
		/* Evictable inodes that have been added since the last eviction. */
		size_t added GUARDED_BY(ns_lock);
	} eviction;
};

/*
 * With commit=background, the store checks each change's condition when it sends the change. So an
 * answer that is within the ttl will do where a change would otherwise ask the store first.
 */
static inline bool commits_in_background(const struct ns *ns)
{
	return ns->config.store->queue_max;
}

/* Call this before a change. Return: -EIO if a lock that it might rely on may have been lost. */
static inline int check_not_fenced(const struct ns *ns)
{
	return lease_table_check(ns->config.leases, ns->config.timeout);
}

/*
 * How much longer an answer that was asked for at @asked_at may be trusted. An @asked_at of 0 means
 * that there is no answer.
 */
static inline int64_t ttl_left(const struct ns *ns, int64_t asked_at)
{
	if (asked_at <= ns->expired_at)
		return 0;
	return MAX(clock_add(asked_at, ns->config.ttl) - clock_now(), 0);
}

/* When a refresh or a lock last outdated what is known about @inode, or 0. */
static inline int64_t inode_expired_at_locked(const struct ns *ns, const struct inode *inode)
	REQUIRES(ns_lock)
{
	return MAX(inode->forgotten_at, ns->expired_at);
}

/* Like ttl_left(), for an answer about @inode, which a refresh may have outdated. */
static inline int64_t inode_ttl_left_locked(const struct ns *ns, const struct inode *inode,
					    int64_t asked_at) REQUIRES(ns_lock)
{
	return asked_at < inode->forgotten_at ? 0 : ttl_left(ns, asked_at);
}
