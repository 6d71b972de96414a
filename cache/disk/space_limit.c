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
	uint64_t needed = ledger_used(&disk->ledger) + more + OVERHEAD;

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
static bool could_fit(struct disk *disk, enum claim kind, uint64_t bytes)
{
	uint64_t needed = ledger_claimed(&disk->ledger, CLAIM_SPILL) +
			  disk->ledger.unsaved_files.bytes + bytes;

	if (kind == CLAIM_INCOMING)
		needed += ledger_claimed(&disk->ledger, CLAIM_INCOMING) + OVERHEAD;
	return needed <= disk->size;
}

int budget_claim(struct disk *disk, enum claim kind, uint64_t bytes)
{
	LEDGER_GUARD(&disk->ledger);

	unsaved_recount(disk);
	if (!could_fit(disk, kind, bytes) || (kind == CLAIM_INCOMING && disk->starved))
		return BUDGET_REFUSED;
	if (disk->config.dir && !make_room(disk, bytes) && kind == CLAIM_INCOMING)
		return BUDGET_REFUSED;
	ledger_claim(&disk->ledger, kind, bytes);
	return 0;
}

void budget_release(struct disk *disk, enum claim kind, uint64_t bytes)
{
	if (bytes) {
		LEDGER_GUARD(&disk->ledger);

		ledger_claim(&disk->ledger, kind, -bytes);
	}
}

int budget_shelve(struct disk *disk, const struct temp *temp, const struct home_name *name,
		  uint64_t claimed)
{
	LEDGER_GUARD(&disk->ledger);
	bool welcome = could_fit(disk, CLAIM_INCOMING, 0) && !disk->starved;

	ledger_claim(&disk->ledger, CLAIM_INCOMING, -claimed);
	if (!welcome)
		return BUDGET_REFUSED;
	evict_note_added(disk, name);
	return shard_add(disk, temp, name);
}

bool budget_evict(struct disk *disk, uint64_t bytes)
{
	LEDGER_GUARD(&disk->ledger);
	uint64_t freed = 0;

	for (uint64_t step = 1; step && freed < bytes; freed += step) {
		shards_recount(disk);
		step = evict_some(disk, bytes - freed);
	}
	return freed;
}

static bool has_incoming(struct disk *disk)
{
	LEDGER_GUARD(&disk->ledger);

	return ledger_claimed(&disk->ledger, CLAIM_INCOMING);
}

/* Blocks that are being written cannot be evicted yet, but they will not be long. */
static bool relieve(struct disk *disk, uint64_t bytes, unsigned *waits)
{
	bool incoming = has_incoming(disk);

	if (budget_evict(disk, bytes))
		return true;
	if (!incoming || ++*waits > INCOMING_WAITS)
		return false;
	usleep(INCOMING_WAIT_US);
	return true;
}

int budget_insist(struct disk *disk, uint64_t bytes, int (*attempt)(void *arg), void *arg)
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

bool budget_tidy(struct disk *disk)
{
	LEDGER_GUARD(&disk->ledger);
	uint64_t over;

	if (!shards_recount(disk))
		return true;
	over = excess(disk, 0);
	return over && evict_some(disk, over);
}
