/*
 * space_accounting.h: how much disk space is used by all the mounts that share one cache_dir.
 *
 * Space is counted in two ways:
 *
 * - Cached blocks are added up, shard by shard, in a small shared file that is named "ledger".
 * - Files that have no name (spills, and blocks that are still being written) are covered by
 *   reservations. A mount publishes a reservation of N bytes by locking a range of that length in
 *   the ledger file, so the kernel ends the reservation if the mount dies.
 *
 * Without a cache_dir there is no ledger file, and only this mount's reservations count.
 * This module only counts. space_limit.h enforces cache_size.
 *
 * Threading: any thread. ACCOUNTING_GUARD excludes other processes as well as other threads.
 *            Blocks are added to the cache and removed from it only under that guard.
 */
#pragma once

#include "base/clock.h"
#include "base/lock.h"
#include "cache_dir.h"

#define LEDGER_NAME "ledger"
#define MAX_MOUNTS 1024
#define SHARD_COUNT 256
#define USAGE_STALE (-1) /* in dir_usage.stamp: the directory must be counted again */

enum reservation_kind {
	RESERVE_UNSAVED,    /* spills, upload records, and kept changes that are being written */
	RESERVE_NEW_BLOCKS, /* new blocks, deleted whole files still open, and the private index */
	RESERVATION_KINDS
};

/* The space that the files of one directory take. */
struct dir_usage {
	uint64_t bytes;
	int64_t stamp; /* the directory's ctime when @bytes was right; 0 if it does not exist */
};

/* The contents of the ledger file, in the host's byte order. */
struct usage_table {
	struct dir_usage shards[SHARD_COUNT];
	uint32_t magic, crc;
};

LOCK_CLASS(accounting_lock);

struct space_accounting {
	const char *cache_dir;

	/*
	 * A descriptor of the user's directory in the cache_dir, or -1 without a cache_dir. Threads
	 * use it without the lock. So if the directory is deleted and recreated, the new directory
	 * is put under the same descriptor number.
	 */
	int dir_fd;

	_Atomic uint64_t last_used; /* accounting_used() when the lock was last released */

	/* The lock guards the remaining fields. */
	struct accounting_lock lock;
	int ledger_fd GUARDED_BY(accounting_lock);
	/* Selects the ranges of the ledger file that this mount locks for its reservations. */
	unsigned slot GUARDED_BY(accounting_lock);
	/* The bytes that are reserved by this mount, and by all the other mounts together. */
	uint64_t reserved_here[RESERVATION_KINDS] GUARDED_BY(accounting_lock);
	uint64_t reserved_elsewhere[RESERVATION_KINDS] GUARDED_BY(accounting_lock);
	struct usage_table table GUARDED_BY(accounting_lock);
	/* The files of kept changes are not in the ledger: each mount counts them for itself. */
	struct dir_usage kept_files GUARDED_BY(accounting_lock);
	/* The last attempt to lock the ledger file gave up, because another mount held the lock. */
	bool lock_timed_out GUARDED_BY(accounting_lock);
	/* @table could not be written, so it is newer than the file and must not be read back. */
	bool table_unwritten GUARDED_BY(accounting_lock);
};

/* A file's timestamp in nanoseconds, as dir_usage.stamp holds it. */
static inline int64_t file_time_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * SEC + time.tv_nsec;
}

/* @cache_dir is borrowed, and may be NULL. */
int accounting_open(struct space_accounting *accounting, const char *cache_dir, struct err *err);
void accounting_close(struct space_accounting *accounting);

/*
 * Hold the accounting lock to the end of the scope. Taking it loads the other mounts' changes, and
 * releasing it writes ours to the ledger file. If the cache directory has been deleted, it is made
 * again. If the ledger file is damaged, the usage of every shard is marked stale.
 */
#define ACCOUNTING_GUARD(which)                                                                    \
	__attribute__((cleanup(accounting_release),                                                \
		       unused)) struct space_accounting *const accounting_guard =                  \
		accounting_acquire(which);                                                         \
	ASSUME_LOCKED(&(which)->lock)

/* These two are only for ACCOUNTING_GUARD. */
struct space_accounting *accounting_acquire(struct space_accounting *accounting);
void accounting_release(struct space_accounting *const *guard);

/* Grow or shrink this mount's reservation by @change bytes. No limit is checked. */
void accounting_add_reserved(struct space_accounting *accounting, enum reservation_kind kind,
			     int64_t change) REQUIRES(accounting_lock);

/* The bytes that all mounts together have reserved for @kind. */
uint64_t accounting_reserved(const struct space_accounting *accounting, enum reservation_kind kind)
	REQUIRES(accounting_lock);

/* Everything that counts against cache_size: reservations, cached blocks and kept changes. */
uint64_t accounting_used(const struct space_accounting *accounting) REQUIRES(accounting_lock);
