/* disk_private.h: the inside of the disk tier. */
#pragma once

#include <limits.h>

#include "ghosts.h"
#include "space_accounting.h"

struct disk {
	struct disk_config config;
	struct uring_queue *ring; /* or NULL, for this reason: */
	struct err no_ring;
	struct space_accounting accounting;

	/* Of the filesystem. Without a cache_dir, they are known from the first spill. */
	_Atomic uint64_t size; /* the budget */
	_Atomic uint64_t unit; /* files take a multiple of it */
	atomic_bool direct;

	/* Under the ledger's lock. */
	uint64_t seed;		   /* for eviction */
	long cursors[SHARD_COUNT]; /* where the last sample of each shard ended */
	struct ghosts ghosts;
	char unsaved_dir[PATH_MAX]; /* empty until it is needed */
	int64_t unsaved_recount_at; /* its files are not counted again before then */

	pthread_mutex_t spill_files_lock; /* held while one is made; comes before the ledger's */
	struct spill_file *spill_files;

	atomic_uint starved; /* spills that have found the filesystem full */
	_Atomic int64_t spills_quiet_until, shelf_quiet_until, journal_quiet_until;

	pthread_t tidier;
	bool has_tidier;
	atomic_bool closing;

	_Atomic uint64_t spill_write_bytes, spill_read_bytes, cache_write_bytes, cache_read_bytes;
	_Atomic uint64_t damaged_blocks, evicted_blocks;
};

/* Make a file that has no name, at disk_place(). */
int disk_create_file(struct disk *disk, struct io_file *out);

/* Whether a complaint may be logged now. Trouble with a disk tends to repeat itself. */
bool disk_may_complain(_Atomic int64_t *quiet_until);
