/* disk_private.h: the state of the disk cache, which only the files of this folder use. */
#pragma once

#include <limits.h>

#include "base/log.h"
#include "ghosts.h"
#include "space_accounting.h"
#include "temp_file.h"

LOCK_CLASS(spill_files_lock);

/* The holder of a reservation for clean data, who gives it up soon after @reclaim is called. */
struct space_reclaimer {
	void (*reclaim)(void *arg);
	void *arg;
};

struct disk {
	struct disk_config config;
	struct uring_queue *ring; /* NULL if io_uring is not used */
	struct err no_ring_reason;
	struct space_accounting accounting;

	/*
	 * These are measured from the filesystem. Without a cache_dir, the temporary directory may
	 * not exist when the mount starts, so the values are reliable only once the first spill
	 * file has been created.
	 */
	_Atomic uint64_t size_limit; /* cache_size, or its default */
	_Atomic uint64_t alloc_unit; /* files take a multiple of this many bytes */
	atomic_bool supports_direct; /* O_DIRECT works */

	/* The state of eviction, guarded by accounting.lock. */
	uint64_t random_state GUARDED_BY(accounting_lock);
	/* For each shard, the telldir(3) position at which the last eviction sample ended. */
	long sample_cursors[SHARD_COUNT] GUARDED_BY(accounting_lock);
	struct ghosts ghosts GUARDED_BY(accounting_lock);
	/* The whole files that eviction's latest sample left out, because they were open. */
	struct open_whole_files {
		unsigned count;
		bool has_busy;		/* a daemon was reading or writing one of them, */
		struct cache_name busy; /* which has this name */
	} open_whole_files GUARDED_BY(accounting_lock);
	/* Eviction has found nothing but many open files, and need not look again before this time.
	 */
	int64_t eviction_futile_until GUARDED_BY(accounting_lock);

	/* The index's private file (index_file.h), if that takes any space. */
	const struct space_reclaimer *reclaimer GUARDED_BY(accounting_lock);

	/* NULL unless this mount makes whole files for passthrough (backing_files.h). */
	struct backing_files *_Atomic backing_files;
	/* The file of verify_epoch.h, or -1; and this mount's place in it. */
	int epoch_fd GUARDED_BY(accounting_lock);
	unsigned epoch_slot GUARDED_BY(accounting_lock);
	/*
	 * The number of threads that are adding blocks, and when one last finished. Background
	 * verification pauses while blocks are being added, so as not to compete for the disk.
	 */
	atomic_uint block_writers;
	_Atomic int64_t block_written_at;

	/* The directory of kept changes (kept_dir.h). Empty until kept_dir_open() sets it. */
	char kept_dir_path[PATH_MAX] GUARDED_BY(accounting_lock);
	/* The directory's files are not counted again before this time. */
	int64_t kept_recount_at GUARDED_BY(accounting_lock);

	/* This lock is held while a spill file is created. Take it before accounting.lock. */
	struct spill_files_lock spill_files_lock;
	struct spill_file *spill_files GUARDED_BY(spill_files_lock);

	/*
	 * The number of threads that have found the filesystem full and are evicting to make room
	 * for unsaved data. While there are any, the block cache takes no new blocks.
	 */
	atomic_uint starved_writers;

	/* For disk_may_log(): when each kind of trouble may next be logged. */
	_Atomic int64_t spills_quiet_until, blocks_quiet_until, records_quiet_until;

	/* After the mount starts, this thread recounts the cache and shrinks it to cache_size. */
	pthread_t trim_thread;
	bool must_join_trim_thread;
	atomic_bool closing; /* tells that thread to stop, and the one of @backing_files */

	/* Statistics, for disk_status(). */
	_Atomic uint64_t spill_write_bytes, spill_read_bytes, cache_write_bytes, cache_read_bytes;
	_Atomic uint64_t damaged_blocks, evicted_blocks;
};

/* Create a file that has no name, in the cache_dir or else in the temporary directory. */
int disk_create_file(struct disk *disk, struct io_file *out);

/* Whether an error may be logged now. Disk trouble tends to repeat, so allow one line a minute. */
static inline bool disk_may_log(_Atomic int64_t *quiet_until)
{
	return clock_rate_limit(quiet_until, 60 * SEC);
}

/* Count and log a damaged block in the file @name. */
static inline void disk_report_damage(struct disk *disk, const struct cache_name *name)
{
	disk->damaged_blocks++;
	if (disk_may_log(&disk->blocks_quiet_until))
		log_warn("block %s in %s is damaged, and will be fetched again", name->text,
			 disk->config.dir);
}
