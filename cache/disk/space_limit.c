#include "space_limit.h"

#include <unistd.h>

#include "eviction.h"
#include "kept_writer.h"

#define OVERHEAD (32 * KIB) /* our directory, the ledger, and a shard that outgrows its size */
#define INCOMING_WAITS 500
#define INCOMING_WAIT_US 10000

/* By how much the budget would be exceeded with @more bytes. */
static uint64_t excess(struct disk *disk, uint64_t more)
{
	uint64_t needed = accounting_used(&disk->accounting) + more + OVERHEAD;

	return needed - MIN(needed, disk->size);
}

/*
 * A cache that is far over the budget is being shrunk, or is shared with a mount that has a larger
 * one. A claim then evicts only its own size, so that no caller waits long.
 */
static bool make_room(struct disk *disk, uint64_t bytes)
{
	for (uint64_t freed = 0, step; freed < bytes + OVERHEAD; freed += step) {
		uint64_t over;

		shards_recount(disk);
		over = excess(disk, bytes);
		if (!over)
			break;
		step = evict_some(disk, MIN(over, bytes + OVERHEAD - freed));
		if (!step)
			return shards_recount(disk) && !excess(disk, bytes);
	}
	return true;
}

/* Whether evicting everything would do. Incoming blocks give way to spills when they arrive. */
static bool could_fit(struct disk *disk, enum reservation_kind kind, uint64_t bytes)
{
	uint64_t needed = accounting_reserved(&disk->accounting, RESERVE_UNSAVED) +
			  disk->accounting.unsaved_files.bytes + bytes;

	if (kind == RESERVE_NEW_BLOCKS)
		needed += accounting_reserved(&disk->accounting, RESERVE_NEW_BLOCKS) + OVERHEAD;
	return needed <= disk->size;
}

int space_reserve(struct disk *disk, enum reservation_kind kind, uint64_t bytes)
{
	ACCOUNTING_GUARD(&disk->accounting);

	kept_dir_recount(disk);
	if (!could_fit(disk, kind, bytes) || (kind == RESERVE_NEW_BLOCKS && disk->starved))
		return SPACE_OVER_LIMIT;
	if (disk->config.dir && !make_room(disk, bytes) && kind == RESERVE_NEW_BLOCKS)
		return SPACE_OVER_LIMIT;
	accounting_add_reserved(&disk->accounting, kind, bytes);
	return 0;
}

void space_unreserve(struct disk *disk, enum reservation_kind kind, uint64_t bytes)
{
	if (bytes) {
		ACCOUNTING_GUARD(&disk->accounting);

		accounting_add_reserved(&disk->accounting, kind, -bytes);
	}
}

int space_commit_block(struct disk *disk, const struct temp_file *temp,
		       const struct cache_name *name, uint64_t claimed)
{
	ACCOUNTING_GUARD(&disk->accounting);
	bool welcome = could_fit(disk, RESERVE_NEW_BLOCKS, 0) && !disk->starved;

	accounting_add_reserved(&disk->accounting, RESERVE_NEW_BLOCKS, -claimed);
	if (!welcome)
		return SPACE_OVER_LIMIT;
	evict_note_added(disk, name);
	return shard_add(disk, temp, name);
}

bool space_evict(struct disk *disk, uint64_t bytes)
{
	ACCOUNTING_GUARD(&disk->accounting);
	uint64_t freed = 0;

	for (uint64_t step = 1; step && freed < bytes; freed += step) {
		shards_recount(disk);
		step = evict_some(disk, bytes - freed);
	}
	return freed;
}

static bool has_incoming(struct disk *disk)
{
	ACCOUNTING_GUARD(&disk->accounting);

	return accounting_reserved(&disk->accounting, RESERVE_NEW_BLOCKS);
}

/* Blocks that are being written cannot be evicted yet, but they will not be long. */
static bool relieve(struct disk *disk, uint64_t bytes, unsigned *waits)
{
	bool incoming = has_incoming(disk);

	if (space_evict(disk, bytes))
		return true;
	if (!incoming || ++*waits > INCOMING_WAITS)
		return false;
	usleep(INCOMING_WAIT_US);
	return true;
}

int space_retry_while_full(struct disk *disk, uint64_t bytes, int (*attempt)(void *arg), void *arg)
{
	int ret = attempt(arg);
	unsigned waits = 0;

	if (!io_is_full(ret) || !disk->config.dir)
		return ret;
	disk->starved++;
	for (bool hope = true; hope && io_is_full(ret); ret = attempt(arg))
		hope = relieve(disk, MAX(bytes, MIB), &waits);
	disk->starved--;
	return ret;
}

bool space_trim_step(struct disk *disk)
{
	ACCOUNTING_GUARD(&disk->accounting);
	uint64_t over;

	if (!shards_recount(disk))
		return true;
	over = excess(disk, 0);
	return over && evict_some(disk, over);
}
