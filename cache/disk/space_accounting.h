/*
 * space_accounting.h: what all the mounts of one cache_dir take of the disk between them.
 *
 * Blocks are tallied in a small file, shard by shard. Files without a name are claimed instead:
 * a claim is a lock on as many bytes of that file as are claimed, so it ends with its process.
 * Without a cache_dir there is no file, and only this mount's claims count.
 *
 * Threading: all but open, close and the atomic fields need the ledger's lock, which also keeps
 *            other processes out. Blocks come and go only under it.
 */
#pragma once

#include "cache_dir.h"

#define SHARD_COUNT 256
#define USAGE_STALE (-1) /* as a stamp: the shard is to be counted again */

enum reservation_kind {
	RESERVE_UNSAVED,
	RESERVE_NEW_BLOCKS, /* blocks that are being written */
	RESERVATION_KINDS
};

struct dir_usage {
	uint64_t bytes;
	int64_t stamp; /* the directory's ctime when @bytes was right; 0 for no directory */
};

struct usage_table { /* the file, in the host's byte order */
	struct dir_usage shards[SHARD_COUNT];
	uint32_t magic, crc;
};

struct space_accounting {
	const char *cache_dir;
	int home; /* keeps its number if the directory has to be made again; or -1 */
	_Atomic uint64_t last_used; /* accounting_used(), as we last saw it */

	pthread_mutex_t lock;
	int fd;
	unsigned seat; /* where in the file our claims lie */
	uint64_t reserved_here[RESERVATION_KINDS], reserved_elsewhere[RESERVATION_KINDS];
	struct usage_table table;
	struct dir_usage unsaved_files; /* which each mount counts for itself */
	bool locked_out;		/* the last time, another mount would not let go */
	bool unsaved; /* @table could not be written, so it is better than the file */
};

/* @cache_dir is borrowed, and may be NULL. */
int accounting_open(struct space_accounting *accounting, const char *cache_dir, struct err *err);
void accounting_close(struct space_accounting *accounting);

/* A deleted directory is made again here. If the file is damaged, all tallies are stale. */
struct space_accounting *accounting_acquire(struct space_accounting *accounting);
void accounting_release(struct space_accounting *const *guard);

#define ACCOUNTING_GUARD(which)                                                                    \
	__attribute__((cleanup(accounting_release),                                                \
		       unused)) struct space_accounting *const accounting_guard =                  \
		accounting_acquire(which)

void accounting_add_reserved(struct space_accounting *accounting, enum reservation_kind kind,
			     int64_t change);
uint64_t accounting_reserved(const struct space_accounting *accounting,
			     enum reservation_kind kind);	     /* by all mounts */
uint64_t accounting_used(const struct space_accounting *accounting); /* claims and files */
