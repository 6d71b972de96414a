#include "ghosts.h"

#include "base/hash.h"

#define RETURNS_MAX 32 /* that are kept in hand */

/* One name in so many is remembered, and speaks for the others. */
static uint64_t stride_for(uint64_t capacity)
{
	return 1 + 2 * capacity / GHOST_SLOTS;
}

static struct ghost *slot_for(struct ghosts *ghosts, uint64_t capacity, uint64_t id)
{
	return (id >> 32) % stride_for(capacity) ? NULL : &ghosts->slots[id % GHOST_SLOTS];
}

void ghosts_note_evicted(struct ghosts *ghosts, uint64_t capacity, const struct cache_name *name,
			 int64_t used_at)
{
	uint64_t id = hash_text(name->text);
	struct ghost *ghost = slot_for(ghosts, capacity, id);

	if (ghost)
		*ghost = (struct ghost){ id, used_at };
}

/* Half as long again, or shuffled passes would evict the blocks that they have yet to reach. */
void ghosts_note_added(struct ghosts *ghosts, uint64_t capacity, const struct cache_name *name,
		       int64_t now)
{
	uint64_t id = hash_text(name->text), stride = stride_for(capacity);
	struct ghost *ghost = slot_for(ghosts, capacity, id);

	if (!ghost || ghost->id != id)
		return;
	ghosts->idle_before = ghost->used_at - (now - ghost->used_at) / 2;
	ghosts->due = MIN(ghosts->due + stride, RETURNS_MAX * stride);
	ghost->id = 0;
}

bool ghosts_condemn(struct ghosts *ghosts, int64_t used_at)
{
	if (!ghosts->due || used_at >= ghosts->idle_before)
		return false;
	ghosts->due--;
	return true;
}
