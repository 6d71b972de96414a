/*
 * cache_state.h: struct cache, which holds what all the files of one mount share.
 *
 * Lock order: a file's state lock, an upload's lock or a reader's lock; then the cache's lock; then
 * a version's; then the pool's. A read of cached data takes neither the cache's nor the pool's.
 */
#pragma once

#include "base/lock.h"
#include "base/workq.h"
#include "cache/cache.h"
#include "cache/kept.h"
#include "pool/pool.h"
#include "ranges/part_grid.h"
#include "read/active_readers.h"
#include "sizing.h"

LOCK_CLASS(cache_lock);
LOCK_CLASS(kept_inventory_lock);

struct cache {
	/* These do not change after cache_create(). */
	struct lease_table *leases;
	struct store *store;
	struct index *index;	 /* NULL unless it is part of @store */
	struct journal *journal; /* or NULL; if there is one, it is @store */
	struct pool *pool;
	struct disk *disk;
	struct workq *uploaders, *aborters;
	struct workq *disk_readers, *disk_writers; /* NULL without a cache_dir */
	struct log_timers *log_timers;		   /* NULL without a @log_interval */
	struct cache_sizing sizing;
	struct grid grid;
	uint64_t mem;	     /* the size of the pool */
	uint64_t block_size; /* the size of a pool block, and of the largest extent */
	uint64_t file_size_max;
	unsigned cores;
	unsigned deferred_files_max;
	int64_t timeout, log_interval;
	bool store_times;
	bool replace_on_conflict;
	int64_t started; /* when the cache was created, by clock_wall() */

	/*
	 * Signalled when pool memory is freed or becomes evictable, and when a fetch, an upload or
	 * the abort of an upload ends.
	 */
	struct event changed;

	/* Unsaved data, over all files. */
	_Atomic uint64_t dirty_bytes, dirty_ranges;
	_Atomic uint64_t dirty_memory;	 /* the full size of the extents that hold it */
	_Atomic uint64_t dirty_releases; /* counts each time it frees memory or disk space */
	atomic_uint writebacks;		 /* part uploads and commits that are under way */

	/* Uploads. */
	atomic_uint parts_in_flight;
	atomic_uint aborts;		     /* multipart aborts that are being retried */
	_Atomic uint64_t sent_bytes_on_disk; /* copies of uploaded parts, kept for readers */

	/* Reads. */
	_Atomic uint64_t versions; /* how many have been created */
	_Atomic uint64_t read_bytes, read_hit_bytes;
	_Atomic uint64_t unread_bytes, unread_dropped_bytes; /* as in struct cache_status */
	_Atomic uint64_t disk_write_backlog; /* fetched bytes that are queued for the disk cache */
	_Atomic int64_t request_time;	     /* moving average of a large GET's duration */
	_Atomic int64_t best_request_time;   /* the shortest that a full-sized GET took, or 0 */
	atomic_bool fast_store;		     /* a large GET has reached FAST_STORE_RATE */
	struct active_readers active_readers;
	/* The number of fetches under way. It is changed only under the cache's lock. */
	atomic_uint fetches;

	/* Files whose commit has failed. */
	atomic_uint deferred_files;	/* the mount will try again to store these */
	_Atomic uint64_t unkept_files;	/* their changes could not be kept on disk either */
	_Atomic uint64_t settled_files; /* they have since been stored or removed */

	/* Commits that have lost a race, as in struct cache_status. */
	_Atomic uint64_t harmless_conflicts, replaced_conflicts, failed_conflicts;

	/* Logs, as in struct cache_status and cache_observe_appends(). */
	_Atomic uint64_t merged_appends, timed_commits, failed_timed_commits;
	void (*appends_changed)(void *context, const char *key);
	void *appends_context;

	/* The latest totals of the kept changes (data of failed commits) on local disk. */
	struct kept_inventory {
		struct kept_inventory_lock lock; /* held while the directory is scanned */
		struct kept_usage usage GUARDED_BY(kept_inventory_lock);
		int64_t next_at GUARDED_BY(kept_inventory_lock); /* no new scan before this time */
	} kept;

	/* Those who wait for an extent. See memory/budget.h. */
	struct memory_queue {
		struct memory_waiter *waiters GUARDED_BY(cache_lock); /* the oldest first */
		struct workq *thread; /* runs @work, to serve them */
		struct work work;
		atomic_uint transfers;	  /* GETs and uploads of data that are under way */
		_Atomic int64_t moved_at; /* when one of those last ended, or a waiter was served */
	} memory_queue;

	/* This lock is also held to add a cached extent to a version, or to remove one. */
	struct cache_lock lock;
	struct cached_extent *evictable GUARDED_BY(cache_lock); /* see memory/eviction.h */
	uint64_t readahead_in_flight GUARDED_BY(cache_lock); /* pool bytes; see memory/budget.h */
	uint64_t failed_files GUARDED_BY(cache_lock);
	struct err last_failed_file GUARDED_BY(cache_lock);
};
