#include "space_limit.h"

#include <unistd.h>

#include "eviction.h"
#include "kept_dir.h"

/*
 * Headroom for what is not counted: the user's directory, the ledger file, and the growth of a
 * shard directory.
 */
#define OVERHEAD (32 * KIB)
#define NEW_BLOCK_WAITS 500
#define NEW_BLOCK_WAIT_US 10000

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
		step = eviction_run(disk, MIN(over, bytes + OVERHEAD - freed));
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

static int admit_unsaved(struct disk *disk, uint64_t bytes, bool is_spill) REQUIRES(accounting_lock)
{
	uint64_t new_blocks = accounting_reserved(&disk->accounting, RESERVE_NEW_BLOCKS);

	kept_dir_recount(disk);
	if (!could_fit(disk, RESERVE_UNSAVED, bytes))
		return SPACE_OVER_LIMIT;
	if (!disk->config.dir || make_room(disk, bytes) || !is_spill || !disk->spared_whole_file)
		return 0;
	return excess(disk, bytes) > new_blocks ? SPACE_OVER_LIMIT : 0;
}

static int reserve(struct disk *disk, enum reservation_kind kind, uint64_t bytes, bool is_spill)
{
	ACCOUNTING_GUARD(&disk->accounting);
	int ret = kind == RESERVE_UNSAVED ? admit_unsaved(disk, bytes, is_spill)
					  : space_admit(disk, bytes, true);

	if (!ret)
		accounting_add_reserved(&disk->accounting, kind, bytes);
	return ret;
}

int space_reserve(struct disk *disk, enum reservation_kind kind, uint64_t bytes)
{
	return reserve(disk, kind, bytes, false);
}

int space_reserve_for_spill(struct disk *disk, uint64_t bytes)
{
	return reserve(disk, RESERVE_UNSAVED, bytes, true);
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

bool space_evict(struct disk *disk, uint64_t bytes)
{
	ACCOUNTING_GUARD(&disk->accounting);
	uint64_t freed = 0;

	for (uint64_t step = 1; step && freed < bytes; freed += step) {
		shards_recount(disk);
		step = eviction_run(disk, bytes - freed);
	}
	return freed;
}

static bool has_new_blocks(struct disk *disk)
{
	ACCOUNTING_GUARD(&disk->accounting);

	return accounting_reserved(&disk->accounting, RESERVE_NEW_BLOCKS);
}

/*
 * Evict about @bytes of blocks. If there is nothing to evict but new blocks are being written, wait
 * a moment, because those will soon be evictable. Return: whether the caller should retry its
 * write.
 */
static bool evict_or_wait(struct disk *disk, uint64_t bytes, unsigned *waits)
{
	bool blocks_in_flight = has_new_blocks(disk);

	if (space_evict(disk, bytes))
		return true;
	if (!blocks_in_flight || ++*waits > NEW_BLOCK_WAITS)
		return false;
	usleep(NEW_BLOCK_WAIT_US);
	return true;
}

int space_retry_while_full(struct disk *disk, uint64_t bytes, int (*attempt)(void *arg), void *arg)
{
	int ret = attempt(arg);
	unsigned waits = 0;

	if (!io_is_full(ret) || !disk->config.dir)
		return ret;
	disk->starved_writers++;
	for (bool may_retry = true; may_retry && io_is_full(ret); ret = attempt(arg))
		may_retry = evict_or_wait(disk, MAX(bytes, MIB), &waits);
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
