#include "space_limit.h"

#include <unistd.h>

#include "eviction.h"
#include "kept_dir.h"
#include "whole_eviction.h"

/*
 * Headroom for what is not counted: the user's directory, the ledger file, and the growth of a
 * shard directory.
 */
#define OVERHEAD (32 * KIB)

/* A writer that finds the filesystem full pauses for PAUSE_US at a time, and this many times: */
#define PAUSE_US 10000
#define PAUSES_BEFORE_REMOVAL 10 /* before it removes whole files that daemons keep busy */
#define PAUSES_FOR_OPEN_FILES 30 /* in all, if whole files are open */
#define PAUSES_FOR_SPACE_DUE 500 /* in all, if some space is sure to become available */

/* By how many bytes cache_size would be exceeded if @more bytes were added. */
static uint64_t excess(struct disk *disk, uint64_t more) REQUIRES(accounting_lock)
{
	uint64_t needed = accounting_used(&disk->accounting) + more + OVERHEAD;

	return needed - MIN(needed, disk->size_limit);
}

/*
 * Evict blocks to make room for @bytes. Return: false if there was not enough to evict.
 *
 * The cache can be far over the limit, while it is being shrunk or if it is shared with a mount
 * that has a larger cache_size. Evicting all of that excess would keep the caller waiting, so stop
 * after freeing about @bytes.
 */
static bool make_room(struct disk *disk, uint64_t bytes) REQUIRES(accounting_lock)
{
	for (uint64_t freed = 0, step; freed < bytes + OVERHEAD; freed += step) {
		uint64_t over;

		shards_recount(disk);
		over = excess(disk, bytes);
		if (!over)
			break;
		step = eviction_is_futile(disk)
			       ? 0
			       : eviction_run(disk, MIN(over, bytes + OVERHEAD - freed));
		if (!step)
			return shards_recount(disk) && !excess(disk, bytes);
	}
	return true;
}

/*
 * Whether @bytes would fit if every cached block were evicted. When the space is for unsaved data,
 * ignore the cache blocks that are still being written: space_commit_block() discards those if
 * unsaved data needs their space.
 */
static bool could_fit(struct disk *disk, enum reservation_kind kind, uint64_t bytes)
	REQUIRES(accounting_lock)
{
	uint64_t needed = accounting_reserved(&disk->accounting, RESERVE_UNSAVED) +
			  disk->accounting.kept_files.bytes + bytes;

	if (kind == RESERVE_NEW_BLOCKS)
		needed += accounting_reserved(&disk->accounting, RESERVE_NEW_BLOCKS) + OVERHEAD;
	return needed <= disk->size_limit;
}

int space_admit(struct disk *disk, uint64_t bytes, bool may_evict)
{
	kept_dir_recount(disk);
	if (!could_fit(disk, RESERVE_NEW_BLOCKS, bytes) || disk->starved_writers)
		return SPACE_OVER_LIMIT;
	if (may_evict)
		return make_room(disk, bytes) ? 0 : SPACE_OVER_LIMIT;
	return shards_recount(disk) && !excess(disk, bytes) ? 0 : SPACE_OVER_LIMIT;
}

/* Unsaved data needs space, and no block is left to evict. */
static void reclaim_index(struct disk *disk) REQUIRES(accounting_lock)
{
	if (disk->reclaimer)
		disk->reclaimer->reclaim(disk->reclaimer->arg);
}

static int admit_unsaved(struct disk *disk, uint64_t bytes) REQUIRES(accounting_lock)
{
	kept_dir_recount(disk);
	if (!could_fit(disk, RESERVE_UNSAVED, bytes))
		return SPACE_OVER_LIMIT;
	if (disk->config.dir ? !make_room(disk, bytes) : excess(disk, bytes))
		reclaim_index(disk);
	return 0;
}

int space_reserve(struct disk *disk, enum reservation_kind kind, uint64_t bytes)
{
	ACCOUNTING_GUARD(&disk->accounting);
	int ret = kind == RESERVE_UNSAVED ? admit_unsaved(disk, bytes)
					  : space_admit(disk, bytes, true);

	if (!ret)
		accounting_add_reserved(&disk->accounting, kind, bytes);
	return ret;
}

void space_unreserve(struct disk *disk, enum reservation_kind kind, uint64_t bytes)
{
	if (bytes) {
		ACCOUNTING_GUARD(&disk->accounting);

		accounting_add_reserved(&disk->accounting, kind, -bytes);
	}
}

int space_commit_block(struct disk *disk, const struct temp_file *temp,
		       const struct cache_name *name, uint64_t reserved)
{
	ACCOUNTING_GUARD(&disk->accounting);
	bool admitted = could_fit(disk, RESERVE_NEW_BLOCKS, 0) && !disk->starved_writers;

	accounting_add_reserved(&disk->accounting, RESERVE_NEW_BLOCKS, -reserved);
	if (!admitted)
		return SPACE_OVER_LIMIT;
	eviction_record_added(disk, name);
	return shard_add(disk, temp, name);
}

static bool evict_locked(struct disk *disk, uint64_t bytes) REQUIRES(accounting_lock)
{
	uint64_t freed = 0;

	for (uint64_t step = 1; step && freed < bytes; freed += step) {
		shards_recount(disk);
		step = eviction_run(disk, bytes - freed);
	}
	return freed;
}

bool space_evict(struct disk *disk, uint64_t bytes)
{
	ACCOUNTING_GUARD(&disk->accounting);

	return evict_locked(disk, bytes);
}

static int write_once(int fd, const void *data, size_t len, uint64_t offset)
{
	ssize_t done = TEMP_FAILURE_RETRY(pwrite(fd, data, len, offset));

	return done < 0 ? -errno : (size_t)done < len ? -ENOSPC : 0;
}

int space_write_clean(struct disk *disk, int fd, const void *data, size_t len, uint64_t offset)
{
	int ret = write_once(fd, data, len, offset);

	if (io_is_full(ret) && !disk->starved_writers && space_evict(disk, MIB))
		ret = write_once(fd, data, len, offset);
	return ret;
}

struct starved_writer {
	unsigned pauses;
	bool removed_busy_file; /* its space becomes free when the daemons close it */
};

/*
 * Evict about @bytes. Return: 0 if anything was evicted; -EAGAIN if space may become available
 * soon; or -ENOSPC.
 *
 * Blocks that are being written will soon be evictable, and so will a whole file that a daemon has
 * open for one read. But overlapping reads can keep a file open for ever. Removing it ends that,
 * because no further read can open it.
 */
static int evict_for(struct disk *disk, uint64_t bytes, struct starved_writer *writer)
{
	ACCOUNTING_GUARD(&disk->accounting);
	const struct open_whole_files *open = &disk->open_whole_files;
	unsigned pauses_max;

	if (evict_locked(disk, bytes))
		return 0;
	reclaim_index(disk);
	if (open->has_busy && writer->pauses >= PAUSES_BEFORE_REMOVAL &&
	    whole_eviction_remove(disk, &open->busy))
		writer->removed_busy_file = true;
	if (writer->removed_busy_file || accounting_reserved(&disk->accounting, RESERVE_NEW_BLOCKS))
		pauses_max = PAUSES_FOR_SPACE_DUE;
	else
		pauses_max = open->count ? PAUSES_FOR_OPEN_FILES : 0;
	return writer->pauses < pauses_max ? -EAGAIN : -ENOSPC;
}

/* Return: whether the caller should retry its write. */
static bool evict_or_wait(struct disk *disk, uint64_t bytes, struct starved_writer *writer)
{
	int ret = evict_for(disk, bytes, writer);

	if (ret == -EAGAIN) {
		writer->pauses++;
		usleep(PAUSE_US);
	}
	return ret != -ENOSPC;
}

int space_retry_while_full(struct disk *disk, uint64_t bytes, int (*attempt)(void *arg), void *arg)
{
	struct starved_writer writer = { 0 };
	int ret = attempt(arg);

	if (!io_is_full(ret) || !disk->config.dir)
		return ret;
	disk->starved_writers++;
	for (bool may_retry = true; may_retry && io_is_full(ret); ret = attempt(arg))
		may_retry = evict_or_wait(disk, MAX(bytes, MIB), &writer);
	disk->starved_writers--;
	return ret;
}

bool space_trim_step(struct disk *disk)
{
	ACCOUNTING_GUARD(&disk->accounting);
	uint64_t over;

	if (!shards_recount(disk))
		return true;
	over = excess(disk, 0);
	return over && eviction_run(disk, over);
}
