/* Sending a draft: its parts as they fill, and the rest of the plan at the commit. */
#include "base/log.h"
#include "commit_plan.h"
#include "parts.h"

/* The base has over a part's worth of bytes, which the store may yet be asked to copy. */
static bool may_copy(const struct draft *draft)
{
	return draft->base_len > draft->cache->grid.first_size;
}

/* Where the store takes no part by token, the largest file that it would take as a whole; or 0. */
static uint64_t single_max(const struct draft *draft)
{
	struct cache *cache = draft->cache;
	struct store *store = cache->store;

	if (may_copy(draft) || store->token_limit(store, STORE_UPLOAD_PART))
		return 0;
	return MIN(store->token_limit(store, STORE_PUT), cache->block_size);
}

/* Bring all of @range together: in an extent, or on disk if no extent is that large. */
static int assemble(struct draft *draft, struct part *part, struct range range)
{
	int ret = 0;

	if (range_len(range) <= draft->cache->block_size)
		ret = part_load(draft, part, range_len(range));
	return ret ? ret : part_fill_gaps(draft, part, range);
}

/* The store is to copy the part from @source, if that is set. */
static int dispatch(struct draft *draft, struct part *part, struct range range,
		    const struct version *source)
{
	int ret = upload_begin(&draft->upload, may_copy(draft));

	if (!ret && !source)
		ret = assemble(draft, part, range);
	return ret ? ret : upload_send(&draft->upload, part, range, source);
}

int parts_send_full(struct draft *draft, unsigned from_index, const struct part *spared)
{
	int sent = 0;

	for (unsigned i = from_index; i < draft->slots; i++) {
		struct part *part = draft->parts[i];
		int ret;

		if (!part || part == spared || !upload_is_open(&draft->upload, part) ||
		    !ranges_cover(&draft->dirty, part_range(draft, part)))
			continue;
		ret = dispatch(draft, part, part_range(draft, part), NULL);
		if (ret)
			return ret;
		sent++;
	}
	return sent;
}

/* Parts that we keep back for a single PUT must leave the pool to others' writes. */
static bool should_hold(const struct draft *draft, const struct part *part)
{
	return !draft->upload.id && !part->on_disk && draft->size <= single_max(draft) &&
	       draft->cache->dirty_held <= draft->cache->mem / 4;
}

/* The first part waits, as programs come back to patch a header. So does one that fails to load. */
void part_filled(struct draft *draft, struct part *part)
{
	bool held = draft->holding;

	if (!part->index)
		return;
	draft->holding = should_hold(draft, part);
	if (held && !draft->holding)
		parts_send_full(draft, 1, NULL);
	else if (!draft->holding)
		dispatch(draft, part, part_range(draft, part), NULL);
}

/* A single PUT of more than the first part. Return: -EAGAIN if there is no room just now. */
static int commit_gathered(struct draft *draft)
{
	struct range range = { 0, draft->size };
	struct part all = { 0 };
	int ret;

	if (memory_try_for_commit(draft->cache, draft->size, &all.buf))
		return -EAGAIN;
	draft->filler.limit = 0;
	ret = draft_read(draft, &draft->filler, range, buf_pin(all.buf)->data);
	buf_unpin(all.buf);
	if (!ret)
		ret = upload_put(&draft->upload, &all, draft->size);
	memory_free_dirty(draft->cache, all.buf);
	return ret;
}

static int commit_whole(struct draft *draft)
{
	struct part *part = NULL;
	int ret = 0;

	if (draft->size) {
		part = part_get(draft, 0);
		ret = part ? assemble(draft, part, (struct range){ 0, draft->size }) : -ENOMEM;
	}
	return ret ? ret : upload_put(&draft->upload, part, draft->size);
}

enum pass {
	SEND_CHANGED, /* first, which frees their memory for any others to pass through */
	COPY_UNCHANGED,
	SEND_UNCHANGED, /* those that the store would not copy */
	PASSES
};

static int run_pass(struct draft *draft, const struct plan_input *input, enum pass pass)
{
	struct upload *upload = &draft->upload;
	int ret = pass == SEND_UNCHANGED ? upload_drain(upload) : 0;

	for (unsigned i = 0; i < plan_parts(input) && !ret; i++) {
		struct part *part = i < draft->slots ? draft->parts[i] : NULL;
		struct plan_step step = plan_step(input, i);

		if (step.unchanged != (pass != SEND_CHANGED) ||
		    (part && !upload_is_open(upload, part)))
			continue;
		if (pass == COPY_UNCHANGED && (upload->cannot_copy || !may_copy(draft)))
			break;
		part = part_get(draft, i);
		if (!part)
			return -ENOMEM;
		ret = dispatch(draft, part, step.range,
			       pass == COPY_UNCHANGED ? draft->base : NULL);
	}
	return ret;
}

static int send_and_finish(struct draft *draft, const struct plan_input *input)
{
	int ret = 0;

	for (enum pass pass = 0; pass < PASSES && !ret; pass++)
		ret = run_pass(draft, input, pass);
	if (!ret)
		ret = upload_drain(&draft->upload);
	return ret ? ret
		   : upload_finish(&draft->upload, draft->parts, plan_parts(input), draft->size);
}

static int open_again(struct draft *draft, struct part *part)
{
	if (!part || part->state != PART_SENT)
		return 0;
	if (!part->source)
		return part_reopen(draft, part);
	part->state = PART_OPEN;
	return 0;
}

int draft_pad(struct draft *draft)
{
	struct grid grid = draft->cache->grid;
	int ret = open_again(draft, part_find(draft, grid_index(grid, draft->size)));

	if (!ret)
		draft->size = grid_part(grid, draft->upload.reach - 1).start + 1;
	return ret == DRAFT_DROPPED ? -EIO : ret;
}

/* Return: whether every part could be opened again, and then the upload has been given up. */
static bool take_parts_back(struct draft *draft, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		if (open_again(draft, part_find(draft, i)))
			return false;
	upload_abort(&draft->upload);
	return true;
}

/* Ceph 16 refuses to finish an upload without all its parts, of which a truncation may have cut
 * some. */
static int commit_parts(struct draft *draft, const struct plan_input *input)
{
	struct upload *upload = &draft->upload;
	int ret = send_and_finish(draft, input);

	if (ret != -EIO || upload->reach <= plan_parts(input) || upload_drain(upload) ||
	    !upload->refused || upload->ended)
		return ret;
	if (!take_parts_back(draft, plan_parts(input)))
		return DRAFT_SPARE_PARTS;
	log_info("\"%s\": uploading it again, without the parts that were cut off",
		 upload->next->key);
	return send_and_finish(draft, input);
}

static int carry_out(struct draft *draft, struct plan_input *input)
{
	if (plan_is_copy(input)) {
		int ret = upload_copy(&draft->upload, draft->base);

		if (ret != -EOPNOTSUPP)
			return ret;
	}
	if (!plan_parts(input) && input->size > input->grid.first_size) {
		int ret = commit_gathered(draft);

		if (ret != -EAGAIN)
			return ret;
		input->single_max = 0;
	}
	return plan_parts(input) ? commit_parts(draft, input) : commit_whole(draft);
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
		.base_size = draft->base ? draft->base->object.size : 0,
		.copy_max = draft->cache->store->copy_max,
	};
	int ret = upload_error(&draft->upload);

	draft->upload.committing = true;
	draft->upload.new_bytes = draft->dirty.total || draft->size != input.base_size;
	memory_drain_begin(draft->cache);
	if (!ret)
		ret = carry_out(draft, &input);
	memory_drain_end(draft->cache);
	if (!ret)
		*out = version_get(draft->upload.next);
	return ret;
}
