/*
 * memory.h: who gets the pool.
 *
 * Clean pages give way to anyone, even parts that were sent and cannot be fetched back.
 * Read-ahead takes what is free or clean, and never waits.
 * Unsaved data can stay for any length of time, so it is confined, and the rest goes to disk:
 *
 * - It has at most three quarters of the pool, and none of the first block. A read or a commit
 *   is thus sure to find room in the end, even for the largest extent.
 * - Only parts that will soon be sent get the second block, so a stream can always go on.
 *
 * Lock order: a file's or an upload's lock, then the cache's, then the pool's.
 */
#pragma once

#include "base/workq.h"
#include "cache/cache.h"
#include "cache/kept.h"
#include "disk/disk.h"
#include "ranges/part_grid.h"

#define MOUNT_PARTS_IN_FLIGHT 64 /* with so many on their way, an upload sends one at a time */

struct cache {
	struct store *store;
	struct pool *pool;
	struct disk *disk;
	struct workq *uploaders, *aborters, *disk_readers, *disk_writers;
	struct grid grid;
	uint64_t mem, block_size, file_size_max;
	int64_t timeout;
	bool store_times;
	int64_t started; /* by clock_wall() */

	/* Signalled when memory is freed or turns clean, and when a fetch, upload or abort ends. */
	struct event changed;

	_Atomic uint64_t dirty_bytes, dirty_ranges;
	_Atomic uint64_t sent_bytes_on_disk; /* the bytes of sent parts that are kept for readers */
	_Atomic uint64_t
		disk_write_backlog; /* the pinned bytes that are on their way to the disk cache */
	_Atomic uint64_t dirty_memory, dirty_releases; /* of whole extents; releases of disk too */
	atomic_uint writebacks; /* uploads under way, which will release some */

	_Atomic uint64_t read_bytes, read_hit_bytes;

	atomic_uint parts_in_flight;  /* parts, of all uploads */
	atomic_uint aborts;	      /* that are going on in the background */
	_Atomic int64_t request_time; /* of recent large GETs */
	atomic_bool fast_store;	      /* one of them has reached FAST_STORE_RATE */
	atomic_uint fetches;	      /* under way; changes under the lock */

	atomic_uint deferred_files; /* files that wait for the store, as kept changes */
	unsigned deferred_files_max;
	_Atomic uint64_t unkept_files;	/* that failed, and of which the disk took no note */
	_Atomic uint64_t settled_files; /* that had failed, and have since been stored or removed */

	struct kept_inventory {
		pthread_mutex_t lock; /* held while the disk is read */
		struct kept_tally usage;
		int64_t next_at; /* when the files may next be counted */
	} kept;

	pthread_mutex_t lock;	   /* guards the rest, all versions and all streams */
	struct cached_extent *lru; /* clean and idle, the oldest first */
	unsigned memory_waiters, readers_ahead;
	uint64_t failed_files;
	struct err last_failed_file;
};

/* Return: an extent, or NULL if that would take waiting or somebody else waits. */
struct buf *memory_try_locked(struct cache *cache, size_t len);

/* Wait for an extent that lasts until it is unpinned. Hold none that others may be waiting for. */
int memory_take_pinned(struct cache *cache, size_t len, struct buf **out);

/* Take an extent for unsaved data, without waiting. Return: 0 or -ENOMEM. */
int memory_try_dirty(struct cache *cache, size_t len, bool soon_sent, struct buf **out);

/* The same for a commit, which soon gives it back, and so may pass the share and wait. */
int memory_take_for_commit(struct cache *cache, size_t len, struct buf **out);
int memory_try_for_commit(struct cache *cache, size_t len, struct buf **out); /* without waiting */

/* Bracket an upload or a commit. Writers that are short of room wait for these to end. */
void memory_writeback_begin(struct cache *cache);
void memory_writeback_end(struct cache *cache);

/* Free such an extent, if @buf is not NULL. */
void memory_free_dirty(struct cache *cache, struct buf *buf);

/* One of @len bytes has turned clean; or, with 0, unsaved data has left the disk. */
void memory_release_dirty(struct cache *cache, size_t len);
