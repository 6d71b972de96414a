/*
 * cache.h: the memory that all files share. file.h has the files.
 *
 * Threading: any thread.
 * Blocking:  create and destroy sleep.
 */
#pragma once

#include "transport/store.h"

#define CACHE_PART_MIN (5 * MIB) /* what S3 asks of all parts but the last */
#define CACHE_PART_MAX STORE_TOKEN_MAX
#define CACHE_PART_UNIT MIB

struct cache;

struct disk_config {
	const char *dir;    /* absolute; or NULL, and then only unsaved data goes to disk */
	uint64_t size;	    /* the most that all of it may take; 0 for half of what is free */
	const char *origin; /* the endpoint, bucket and prefix that keys are relative to */
	bool no_uring;
	uint64_t part_size; /* set by cache_create(), so that a spilled part lies in one piece */
};

/* Where files are made: the cache_dir, or else the temporary directory. */
const char *disk_place(const struct disk_config *config);

struct disk_status {
	uint64_t size, used; /* the budget, and what clean and unsaved data take of it */
	uint64_t spill_write_bytes, spill_read_bytes; /* of unsaved data */
	uint64_t cache_write_bytes, cache_read_bytes; /* of clean data */
	uint64_t damaged_blocks, evicted_blocks;
	uint64_t registered_bytes; /* of the pool, with io_uring */
	bool uring, direct;
	struct err reason; /* why not io_uring */
};

struct cache_config {
	struct store *store; /* borrowed, as is the fabric */
	struct fabric *fabric;
	uint64_t mem;		 /* at least cache_min_mem() */
	uint64_t part_size;	 /* within the limits above, and a multiple of the unit */
	int64_t timeout;	 /* the longest wait for memory */
	struct disk_config disk; /* its strings are borrowed */
	bool store_times;	 /* in the metadata of every commit */
};

struct cache_status {
	uint64_t pool_bytes, registered_bytes, pool_used_bytes, quarantined_bytes, fences;
	uint64_t dirty_bytes;		     /* written, and not yet committed */
	uint64_t read_bytes, read_hit_bytes; /* of stored data; and what of it needed no wait */
	uint64_t failed_files;		     /* whose changes were not stored */
	struct err last_failed_file;	     /* its key, and why */
	uint64_t settled_files;		     /* those of them since stored or removed */
	uint64_t unkept_files;		     /* those that could not even be kept on disk */
	uint64_t waiting_files;		     /* that the mount will try again to store */
	struct disk_status disk;
};

uint64_t cache_min_mem(uint64_t part_size);

int cache_create(const struct cache_config *config, struct cache **out, struct err *err);

/* Abort the uploads that an earlier mount recorded in the cache_dir and left. Waits as the next. */
void cache_abort_leftovers(struct cache *cache);

/* Aborts that the store does not answer go on in the background. Wait a moment for those. */
void cache_await_aborts(struct cache *cache);

/* Every file must be gone. Waits for read-ahead and aborts, unless the store cancels them. */
void cache_destroy(struct cache *cache);

/* Sleeps until the disk cache would outlast a power cut. */
int cache_sync_disk(struct cache *cache);

void cache_status(struct cache *cache, struct cache_status *out);
