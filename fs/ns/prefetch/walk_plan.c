#include "walk_plan.h"

#include <limits.h>

enum {
	CREDIT_PER_STEP = 2,
	STEPS_OF_PROOF = 8,
	INTERVAL_WEIGHT = 8, /* each step makes up this part of the average interval */

	/* A walk that has needed only the names of this many files is expected to go on so. */
	NAMES_ONLY_FILES = 256,
};

static struct walk_state *state_of_locked(const struct walk_path *path, unsigned level)
	REQUIRES(listing_lock)
{
	return &path->levels[level].listing->walk;
}

static void note_step(struct walk_state *top, unsigned depth, int64_t interval)
{
	interval = CLAMP(interval, 1, PATTERN_TIMEOUT);
	top->interval += (interval - top->interval) / (top->interval ? INTERVAL_WEIGHT : 1);
	top->depth = MAX(top->depth, depth);
	top->steps = MIN(top->steps + 1, STEPS_OF_PROOF);
	top->credit = MIN(top->credit + CREDIT_PER_STEP, WALK_WINDOW_MAX);
}

struct walk_plan walk_plan_step_locked(const struct walk_path *path, int64_t lifetime, int64_t now)
{
	struct walk_state *parent = path->count > 1 ? state_of_locked(path, 1) : NULL, *top;
	struct walk_plan plan = { 0 };

	*state_of_locked(path, 0) = (struct walk_state){ .read_at = now };
	if (!parent || !parent->read_at)
		return plan;
	/* After a pause this is no step, but the reading of the next sibling may be one. */
	if (now - parent->read_at >= PATTERN_TIMEOUT) {
		parent->read_at = now;
		return plan;
	}
	state_of_locked(path, 0)->follows_parent = true;
	while (plan.top + 1 < path->count && state_of_locked(path, plan.top)->follows_parent)
		state_of_locked(path, plan.top++)->read_at = now;
	top = state_of_locked(path, plan.top);
	note_step(top, plan.top, now - top->read_at);
	top->read_at = now;
	if (!path->needs_proof || top->steps == STEPS_OF_PROOF)
		plan.window = MIN(lifetime / 2 / top->interval, WALK_WINDOW_MAX);
	return plan;
}

bool walk_plan_wants_meta_locked(const struct listing_cache *listings, struct walk_state *top,
				 const struct listing_page *page, int64_t now)
{
	int64_t found_at = listings->file_found_at;

	/* With a long ttl, the metadata also serves the programs that come after the walk. */
	if (listings->ttl > LISTING_RECENT)
		return true;
	/* For one ttl after a lookup, the kernel repeats its answer without telling us. */
	top->needs_meta |= found_at && now - found_at < listings->ttl + PATTERN_TIMEOUT;
	for (size_t i = 0; i < page->count && !top->needs_meta; i++) {
		if (is_subdir(&page->entries[i]))
			continue;
		/* A small object may be a symbolic link, or the directory's marker. */
		top->needs_meta = page->entries[i].object.size < PATH_MAX;
		top->files += top->files < NAMES_ONLY_FILES;
	}
	return top->needs_meta || top->files < NAMES_ONLY_FILES;
}
