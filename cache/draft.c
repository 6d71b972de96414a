#include "draft.h"

#include <stdlib.h>
#include <string.h>

/* Past this, a write fills in its whole part, which keeps scattered writes from using memory. */
enum {
	DIRTY_RANGES_MAX = 4096
};

int draft_create(struct cache *cache, const char *key, struct version *base, struct draft **out)
{
	struct draft *draft = calloc(1, sizeof(*draft));

	if (!draft || upload_init(&draft->upload, cache, key)) {
		free(draft);
		return -ENOMEM;
	}
	draft->cache = cache;
	draft->filler.alone = true;
	if (base) {
		draft->base = version_get(base);
		draft->size = draft->base_len = base->object.size;
	}
	*out = draft;
	return 0;
}

void draft_destroy(struct draft *draft)
{
	draft_free_parts(draft, 0);
	free(draft->parts);
	draft->cache->dirty_bytes -= draft->dirty.total;
	ranges_free(&draft->dirty);
	reader_fini(draft->cache, &draft->filler);
	upload_fini(&draft->upload);
	version_put(draft->base);
	free(draft);
}

void draft_detach(struct draft *draft)
{
	draft->detached = true;
	upload_abort(&draft->upload);
}

static int mark_dirty(struct draft *draft, struct range range)
{
	uint64_t before = draft->dirty.total;
	int ret = ranges_add(&draft->dirty, range);

	draft->cache->dirty_bytes += draft->dirty.total - before;
	return ret;
}

static int read_unchanged(struct draft *draft, struct reader *reader, struct range range, char *out)
{
	struct range stored = { range.start, MAX(range.start, MIN(range.end, draft->base_len)) };

	memset(out + range_len(stored), 0, range.end - stored.end);
	return range_len(stored) ? version_copy(draft->base, reader, stored, out) : 0;
}

/* @range is dirty, and lies in one part. */
static int read_changed(struct draft *draft, struct range range, char *out)
{
	unsigned index = grid_index(draft->cache->grid, range.start);
	struct range whole = grid_part(draft->cache->grid, index);
	struct part *part = draft_settled_part(draft, index);
	struct buf *buf = part->state == PART_SENT ? version_peek(draft->upload.next, whole)
						   : buf_pin(part->buf);

	if (!buf)
		return DRAFT_DROPPED;
	memcpy(out, buf->data + (range.start - whole.start), range_len(range));
	buf_unpin(buf);
	return 0;
}

static struct range part_around(const struct draft *draft, uint64_t off)
{
	return grid_part(draft->cache->grid, grid_index(draft->cache->grid, off));
}

int draft_read(struct draft *draft, struct reader *reader, struct range range, char *out)
{
	int ret = 0;

	while (range_len(range) && !ret) {
		struct range run = range;

		if (ranges_run(&draft->dirty, range, &run.end)) {
			run.end = MIN(run.end, part_around(draft, run.start).end);
			ret = read_changed(draft, run, out);
		} else {
			ret = read_unchanged(draft, reader, run, out);
		}
		out += range_len(run);
		range.start = run.end;
	}
	return ret;
}

/* Make the extent of @part hold all of @range, which starts where the part does. */
static int fill_gaps(struct draft *draft, struct part *part, struct range range)
{
	char *data = buf_pin(part->buf)->data;
	int ret = 0;

	for (struct range run = range; run.start < range.end && !ret; run.start = run.end)
		if (!ranges_run(&draft->dirty, (struct range){ run.start, range.end }, &run.end))
			ret = read_unchanged(draft, &draft->filler, run,
					     data + (run.start - range.start));
	buf_unpin(part->buf);
	return ret;
}

/* Where the store takes no part by token, the largest file that it would take as a whole; or 0. */
static uint64_t single_max(const struct draft *draft)
{
	struct cache *cache = draft->cache;
	struct store *store = cache->store;

	if (store->token_limit(store, STORE_UPLOAD_PART))
		return 0;
	return MIN(store->token_limit(store, STORE_PUT), cache->block_size);
}

/* Nobody else can send the parts that we keep back, so they must leave room for others' writes. */
static bool should_hold(const struct draft *draft)
{
	return !draft->upload.id && draft->size <= single_max(draft) &&
	       draft->cache->dirty_held <= draft->cache->mem / 4;
}

static int send_if_full(struct draft *draft, unsigned index)
{
	struct range whole = grid_part(draft->cache->grid, index);
	struct part *part = draft->parts[index];

	if (!ranges_cover(&draft->dirty, whole) || !upload_is_open(&draft->upload, part))
		return 0;
	return upload_send(&draft->upload, part, whole);
}

/* The part @index has just been filled. The first waits, as programs come back to patch a header.
 */
static int send_filled(struct draft *draft, unsigned index)
{
	bool held = draft->holding;
	int ret = 0;

	if (!index)
		return 0;
	draft->holding = should_hold(draft);
	if (draft->holding)
		return 0;
	for (unsigned i = held ? 1 : index; i < (held ? draft->slots : index + 1) && !ret; i++)
		ret = send_if_full(draft, i);
	return ret;
}

/* A small file starts small and grows. A file that has filled a part will likely fill the next. */
static size_t room_for(const struct draft *draft, struct range whole, uint64_t end)
{
	if (whole.start && ranges_cover(&draft->dirty, part_around(draft, whole.start - 1)))
		return range_len(whole);
	return end - whole.start;
}

ssize_t draft_write(struct draft *draft, uint64_t off, const char *data, size_t len)
{
	unsigned index = grid_index(draft->cache->grid, off);
	struct range whole = grid_part(draft->cache->grid, index);
	struct range range = { off, MIN(off + len, whole.end) }, marked = range;
	bool was_full = ranges_cover(&draft->dirty, whole);
	bool scattered = draft->dirty.count >= DIRTY_RANGES_MAX;
	struct part *part;
	int ret;

	if (scattered)
		marked = (struct range){ whole.start, MAX(range.end, MIN(whole.end, draft->size)) };
	ret = draft_open_part(draft, index, room_for(draft, whole, marked.end), PART_FOR_WRITE,
			      &part);
	if (!ret && scattered)
		ret = fill_gaps(draft, part, marked);
	if (!ret)
		ret = mark_dirty(draft, marked);
	if (ret)
		return ret;
	memcpy(buf_pin(part->buf)->data + (off - whole.start), data, range_len(range));
	buf_unpin(part->buf);
	draft->size = MAX(draft->size, range.end);

	/* A part that is being rewritten stays, as it may well be again. */
	if (!was_full && !scattered && !draft->detached && ranges_cover(&draft->dirty, whole))
		ret = send_filled(draft, index);
	return ret ? ret : (ssize_t)range_len(range);
}

/* A sent part that the new end cuts through has to be sent again, shorter. */
static int cut_parts(struct draft *draft, uint64_t size)
{
	unsigned index = grid_index(draft->cache->grid, size);
	struct part *part = draft_settled_part(draft, index);
	bool cut_through = size > grid_part(draft->cache->grid, index).start;

	if (cut_through && part && part->state == PART_SENT) {
		int ret = draft_open_part(draft, index, 0, PART_FOR_WRITE, &part);

		if (ret)
			return ret;
	}
	draft_free_parts(draft, index + cut_through);
	version_forget(draft->upload.next, (struct range){ size, UINT64_MAX });
	if (!size)
		upload_abort(&draft->upload);
	return 0;
}

int draft_truncate(struct draft *draft, uint64_t size)
{
	uint64_t before = draft->dirty.total;
	int ret = size < draft->size ? cut_parts(draft, size) : 0;

	if (ret)
		return ret;
	ranges_clip(&draft->dirty, size);
	draft->cache->dirty_bytes -= before - draft->dirty.total;
	draft->base_len = MIN(draft->base_len, size);
	draft->size = size;
	return 0;
}

static int assemble(struct draft *draft, unsigned index, struct plan_step step, struct part **out)
{
	int ret = draft_open_part(draft, index, range_len(step.range), PART_FOR_COMMIT, out);

	return ret ? ret : fill_gaps(draft, *out, step.range);
}

static int commit_whole(struct draft *draft, const struct plan_input *input)
{
	struct part *part = NULL;
	int ret = draft->size ? assemble(draft, 0, plan_step(input, 0), &part) : 0;

	return ret ? ret : upload_put(&draft->upload, draft->base, part, draft->size);
}

static int commit_parts(struct draft *draft, const struct plan_input *input, unsigned count)
{
	int ret = 0;

	/* Changed parts go first, which frees their memory for the others to pass through. */
	for (int unchanged = false; unchanged <= true; unchanged++) {
		for (unsigned i = 0; i < count && !ret; i++) {
			struct part *part = i < draft->slots ? draft->parts[i] : NULL;
			struct plan_step step = plan_step(input, i);

			if (step.unchanged != unchanged ||
			    (part && !upload_is_open(&draft->upload, part)))
				continue;
			ret = upload_error(&draft->upload);
			if (!ret)
				ret = assemble(draft, i, step, &part);
			if (!ret)
				ret = upload_send(&draft->upload, part, step.range);
		}
	}
	if (!ret)
		ret = upload_drain(&draft->upload);
	return ret ? ret
		   : upload_finish(&draft->upload, draft->base, draft->parts, count, draft->size);
}

int draft_commit(struct draft *draft, struct version **out)
{
	struct plan_input input = {
		.grid = draft->cache->grid,
		.size = draft->size,
		.base_len = draft->base_len,
		.dirty = &draft->dirty,
		.upload_begun = draft->upload.id != NULL,
		.single_max = single_max(draft),
	};
	unsigned count;
	int ret = upload_error(&draft->upload);

	if (!plan_parts(&input) && input.size > input.grid.first_size && draft_merge_parts(draft))
		input.single_max = 0;
	count = plan_parts(&input);
	memory_drain_begin(draft->cache);
	if (!ret)
		ret = count ? commit_parts(draft, &input, count) : commit_whole(draft, &input);
	memory_drain_end(draft->cache);
	if (!ret)
		*out = version_get(draft->upload.next);
	return ret;
}
