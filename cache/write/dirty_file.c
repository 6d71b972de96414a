/* Reading and changing a draft. */
#include <stdlib.h>
#include <string.h>

#include "parts.h"

/*
 * Past either of these, a write is joined to the nearest dirty range in its part. That keeps
 * scattered writes from using memory, and from slowing down.
 */
enum {
	DRAFT_RANGES_MAX = 1 << 16,
	CACHE_RANGES_MAX = 1 << 18
};

#define FILL_STEP MIB

int draft_create(struct cache *cache, const struct target *target, struct version *base,
		 struct draft **out)
{
	struct draft *draft = calloc(1, sizeof(*draft));

	if (!draft || upload_init(&draft->upload, cache, target)) {
		free(draft);
		return -ENOMEM;
	}
	draft->cache = cache;
	draft->filler.alone = true;
	if (base) {
		draft->base = version_get(base);
		draft->upload.predecessor = base->key;
		draft->size = draft->base_len = base->object.size;
	}
	*out = draft;
	return 0;
}

/* Add the change in the dirty set since it was @before to the cache's totals. */
static void account(struct draft *draft, const struct ranges *before)
{
	draft->cache->dirty_bytes += draft->dirty.total - before->total;
	draft->cache->dirty_ranges += draft->dirty.count - before->count;
}

static void clip_dirty(struct draft *draft, uint64_t end)
{
	struct ranges before = draft->dirty;

	ranges_clip(&draft->dirty, end);
	account(draft, &before);
}

void draft_destroy(struct draft *draft)
{
	parts_free(draft, 0);
	free(draft->parts);
	clip_dirty(draft, 0);
	ranges_free(&draft->dirty);
	reader_fini(draft->cache, &draft->filler);
	upload_fini(&draft->upload);
	version_put(draft->base);
	free(draft);
}

void draft_rebase(struct draft *draft, struct version *base, struct version *next)
{
	version_put(draft->base);
	draft->base = base ? version_get(base) : NULL;
	draft->upload.predecessor = base ? base->key : NULL;
	version_put(draft->upload.next);
	draft->upload.next = next;
}

void draft_detach(struct draft *draft)
{
	draft->detached = true;
	upload_abort(&draft->upload);
}

void draft_orphan(struct draft *draft)
{
	draft_detach(draft);
	for (unsigned i = 0; i < draft->slots && draft->upload.keep_sent; i++)
		if (draft->parts[i] && draft->parts[i]->state == PART_SENT)
			part_move_to_disk(draft, draft->parts[i]); /* if it is still there */
}

int draft_mark_dirty(struct draft *draft, struct range range)
{
	struct ranges before = draft->dirty;
	int ret = ranges_add(&draft->dirty, range);

	account(draft, &before);
	return ret;
}

static int read_unchanged(struct draft *draft, struct reader *reader, struct range range, char *out)
{
	struct range stored = { range.start, MAX(range.start, MIN(range.end, draft->base_len)) };

	memset(out + range_len(stored), 0, range.end - stored.end);
	return range_len(stored) ? version_copy(draft->base, reader, stored, out) : 0;
}

int draft_read(struct draft *draft, struct reader *reader, struct range range, char *out)
{
	int ret = 0;

	while (range_len(range) && !ret) {
		struct range run = range;

		if (ranges_run(&draft->dirty, range, &run.end)) {
			struct part *part =
				part_find(draft, grid_index(draft->cache->grid, run.start));

			run.end = MIN(run.end, part_range(draft, part).end);
			ret = part_read(draft, part, run, out);
		} else {
			ret = read_unchanged(draft, reader, run, out);
		}
		out += range_len(run);
		range.start = run.end;
	}
	return ret;
}

/* One read serves all the gaps of @step, however many. */
static int fill_step(struct draft *draft, struct part *part, struct range step, char *bytes)
{
	int ret = read_unchanged(draft, &draft->filler, step, bytes);

	for (struct range run = step; run.start < step.end && !ret; run.start = run.end) {
		if (ranges_run(&draft->dirty, (struct range){ run.start, step.end }, &run.end))
			continue;
		ret = part_store(draft, part, run, bytes + (run.start - step.start));
		if (!ret)
			ret = draft_mark_dirty(draft, run);
	}
	return ret;
}

int part_fill_gaps(struct draft *draft, struct part *part, struct range range)
{
	struct range step = ranges_hull(&draft->dirty, range, false);
	char *bytes = range_len(step) ? malloc(MIN(range_len(step), FILL_STEP)) : NULL;
	int ret = range_len(step) && !bytes ? -ENOMEM : 0;

	/* The next part may well be one that the store copies. */
	draft->filler.limit =
		draft->upload.cannot_copy || draft->detached ? 0 : part_range(draft, part).end;
	for (; range_len(step) && !ret; step = ranges_hull(&draft->dirty, range, false)) {
		step.end = MIN(step.end, step.start + FILL_STEP);
		ret = fill_step(draft, part, step, bytes);
	}
	free(bytes);
	return ret;
}

int draft_absorb(struct draft *draft, uint64_t *off)
{
	struct part *part = part_get(draft, grid_index(draft->cache->grid, *off));
	struct range range = { .start = *off };

	if (!part)
		return -ENOMEM;
	*off = range.end = MIN(part_range(draft, part).end, draft->base_len);
	return part_fill_gaps(draft, part, range);
}

static bool is_scattered(const struct draft *draft)
{
	return draft->dirty.count >= DRAFT_RANGES_MAX ||
	       draft->cache->dirty_ranges >= CACHE_RANGES_MAX;
}

ssize_t draft_write(struct draft *draft, uint64_t off, const char *data, size_t len)
{
	struct part *part = part_get(draft, grid_index(draft->cache->grid, off));
	struct range whole, range;
	bool was_full;
	int ret = 0;

	if (!part)
		return -ENOMEM;
	whole = part_range(draft, part);
	range = (struct range){ off, MIN(off + len, whole.end) };
	was_full = ranges_cover(&draft->dirty, whole);
	if (is_scattered(draft))
		ret = part_fill_gaps(draft, part, ranges_bridge(&draft->dirty, range, whole));
	if (!ret)
		ret = part_store(draft, part, range, data);
	if (!ret)
		ret = draft_mark_dirty(draft, range);
	if (ret) {
		clip_dirty(draft, draft->size); /* a bridge may have led past the end */
		return ret;
	}
	draft->size = MAX(draft->size, range.end);

	/* A part that is being rewritten stays, as it may well be again. */
	if (!was_full && !draft->detached && ranges_cover(&draft->dirty, whole))
		part_filled(draft, part);
	return range_len(range);
}

/* A sent part that the new end cuts through has to be sent again, shorter. */
static int cut_parts(struct draft *draft, uint64_t size)
{
	unsigned index = grid_index(draft->cache->grid, size);
	struct part *part = part_find(draft, index);
	bool cut_through = size > grid_part(draft->cache->grid, index).start;

	if (cut_through && part && part->state == PART_SENT) {
		int ret = part_reopen(draft, part);

		if (ret)
			return ret;
	}
	if (cut_through && part && part->on_disk)
		spill_discard(draft->upload.spill,
			      (struct range){ size, part_range(draft, part).end });
	parts_free(draft, index + cut_through);
	version_forget(draft->upload.next, (struct range){ size, UINT64_MAX });
	if (!size)
		upload_abort(&draft->upload);
	return 0;
}

int draft_truncate(struct draft *draft, uint64_t size)
{
	int ret = size < draft->size ? cut_parts(draft, size) : 0;

	if (ret)
		return ret;
	clip_dirty(draft, size);
	draft->base_len = MIN(draft->base_len, size);
	draft->size = size;
	return 0;
}
