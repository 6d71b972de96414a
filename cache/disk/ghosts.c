#include "ghosts.h"

#include "base/hash.h"

#define GHOST_HITS_MAX 32 /* unused credits are saved up for at most this many ghost hits */

/*
 * Return: N, such that the table remembers only one in N evicted blocks. A ghost hit then stands
 * for N blocks, and earns N credits.
 */
static uint64_t stride_for(uint64_t capacity)
{
	return 1 + 2 * capacity / GHOST_SLOTS;
}

static struct ghost *slot_for(struct ghosts *ghosts, uint64_t capacity, uint64_t id)
{
	return (id >> 32) % stride_for(capacity) ? NULL : &ghosts->slots[id % GHOST_SLOTS];
}

void ghosts_record_evicted(struct ghosts *ghosts, uint64_t capacity, const struct cache_name *name,
			   int64_t used_at)
{
	uint64_t id = hash_text(name->text);
	struct ghost *ghost = slot_for(ghosts, capacity, id);

	if (ghost)
		*ghost = (struct ghost){ id, used_at };
}

/*
 * On a ghost hit, let T be the time between the ghost's last use and now. Other blocks count as
 * idle only if they have been unused for 1.5 * T. Without that margin, shuffled passes over a
 * dataset would evict the blocks that they have yet to reach.
 */
void ghosts_record_added(struct ghosts *ghosts, uint64_t capacity, const struct cache_name *name,
			 int64_t now)
{
	uint64_t id = hash_text(name->text), stride = stride_for(capacity);
	struct ghost *ghost = slot_for(ghosts, capacity, id);

	if (!ghost || ghost->id != id)
		return;
	ghosts->idle_before = ghost->used_at - (now - ghost->used_at) / 2;
	ghosts->credits = MIN(ghosts->credits + stride, GHOST_HITS_MAX * stride);
	ghost->id = 0;
}

bool ghosts_should_evict(struct ghosts *ghosts, int64_t used_at)
{
	if (!ghosts->credits || used_at >= ghosts->idle_before)
		return false;
	ghosts->credits--;
	return true;
}
