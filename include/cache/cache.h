/*
 * cache.h: the cache that all files of a mount share: the memory pool, the disk cache, and the
 * threads that transfer data. file.h has the operations on files.
 *
 * Threading: any thread.
 * Blocking:  creating, destroying, aborting and syncing sleep.
 */
#pragma once

#include "transport/lease.h"

#define CACHE_PART_MIN (5 * MIB) /* S3's minimum for all parts but the last */
#define CACHE_PART_MAX STORE_TOKEN_MAX
#define CACHE_PART_UNIT MIB

struct cache;

struct disk_config {
	const char *dir;    /* the cache_dir, absolute; if NULL, only unsaved data goes to disk */
	uint64_t size;	    /* the cache_size limit; 0 for half of the free space */
	const char *origin; /* names the store, bucket and prefix of the keys; see origin.h */
	bool no_uring;
	uint64_t part_size; /* set by cache_create(), so that each spilled part is contiguous */
};

/* Return: the directory for the cache's files: the cache_dir, or else the temporary directory. */
const char *disk_base_dir(const struct disk_config *config);

struct disk_status {
	uint64_t size, used; /* the limit, and how much of it clean and unsaved data take */
	uint64_t spill_write_bytes, spill_read_bytes; /* disk I/O for data not yet uploaded */
	uint64_t cache_write_bytes, cache_read_bytes; /* disk I/O for the block cache */
	uint64_t damaged_blocks, evicted_blocks;
	uint64_t registered_bytes; /* how much of the pool is registered with io_uring */
	bool uring, direct;
	struct err reason; /* why io_uring is not in use */
};

enum commit_mode {
	COMMIT_NOTHING,	   /* as for a read-only mount: journals in the cache_dir are left alone */
	COMMIT_AT_CLOSE,   /* a commit waits for the store, and any such journal is sent */
	COMMIT_BACKGROUND, /* and commits go to a journal too; this needs a cache_dir */
};

/* All that this points to is borrowed, and must outlive the cache. */
struct cache_config {
	struct store *store;
	struct lease_table *leases; /* may be NULL */
	struct fabric *fabric;
	uint64_t mem;	      /* at least cache_min_mem() */
	uint64_t part_size;   /* from CACHE_PART_MIN to _MAX, in steps of CACHE_PART_UNIT */
	int64_t timeout;      /* the longest wait for memory */
	int64_t log_interval; /* how soon after a write a log is committed; 0 for never */
	struct disk_config disk;
	enum commit_mode commit;
	bool replace_on_conflict; /* conflict=replace */
	bool store_times;	  /* put the modification time in every object's metadata */
	bool index;		  /* remember names and attributes for good, as ttl=inf allows */
};

struct cache_status {
	uint64_t pool_bytes, registered_bytes, pool_used_bytes, quarantined_bytes, fences;
	uint64_t dirty_bytes;		     /* written, and not yet committed */
	uint64_t read_bytes, read_hit_bytes; /* clean bytes read; how many needed no wait */
	uint64_t unread_bytes;	       /* fetched from the store, in the pool, and not yet read */
	uint64_t unread_dropped_bytes; /* the same, but they have left the pool */
	uint64_t failed_files;	       /* whose changes were not stored */
	struct err last_failed_file;   /* that file's key, and the error */
	uint64_t settled_files;	       /* failed files since stored or removed */
	uint64_t unkept_files;	       /* failed files that could not be kept on disk */
	uint64_t waiting_files;	       /* files that the mount will try again to store */
	uint64_t harmless_conflicts;   /* commits that lost a race, but nothing by it */
	uint64_t replaced_conflicts;   /* those that then overwrote the winner */
	uint64_t failed_conflicts;     /* those that failed */
	uint64_t merged_appends;       /* those that added their new bytes to the winner */
	uint64_t timed_commits, failed_timed_commits; /* of logs */
	struct disk_status disk;
};

uint64_t cache_min_mem(uint64_t part_size);

int cache_create(const struct cache_config *config, struct cache **out, struct err *err);

/* The store as this mount sees it. All requests about the mount's objects must go through it. */
struct store *cache_store(struct cache *cache);

/*
 * A file whose appends have been added to another client's version may have lost its name to a
 * newer inode. Have @changed() called after each of its commits, on any thread. It must not sleep.
 * Call this only while no file is open. @changed may be NULL.
 */
void cache_observe_appends(struct cache *cache, void (*changed)(void *context, const char *key),
			   void *context);

/*
 * Make the index forget @key and all the keys below it, so that every later request about them
 * reaches the store. @key is a file's, a directory's with its final slash, or empty for the whole
 * mount. Call this before the namespace forgets the same names. It sleeps.
 */
void cache_forget_names(struct cache *cache, const char *key);

/*
 * Abort the multipart uploads that an earlier mount recorded in the cache_dir and did not finish.
 * Then wait briefly for those aborts, as cache_await_aborts() does.
 */
void cache_abort_leftovers(struct cache *cache);

/* Aborts that the store does not answer are retried in the background. Wait briefly for those. */
void cache_await_aborts(struct cache *cache);

/*
 * All files must have been destroyed. This waits for read-ahead and for aborts to end, so cancel
 * the store's requests first if that should be quick.
 */
void cache_destroy(struct cache *cache);

/* Flush the disk cache, so that its contents survive a power cut. */
int cache_sync_disk(struct cache *cache);

void cache_status(struct cache *cache, struct cache_status *out);
