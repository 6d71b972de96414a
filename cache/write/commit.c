/* Sending a draft: its parts as they fill, and the rest of the plan at the commit. */
#include "base/log.h"
#include "commit_plan.h"
#include "parts.h"

/* The base has over a part's worth of bytes, which the store may yet be asked to copy. */
static bool may_copy(const struct dirty_file *dirty)
{
	return dirty->base_len > dirty->cache->grid.first_size;
}

/* Where the store takes no part by token, the largest file that it would take as a whole; or 0. */
static uint64_t single_max(const struct dirty_file *dirty)
{
	struct cache *cache = dirty->cache;
	struct store *store = cache->store;

	if (may_copy(dirty) || store->token_limit(store, STORE_UPLOAD_PART))
		return 0;
	return MIN(store->token_limit(store, STORE_PUT), cache->block_size);
}

/* Bring all of @range together: in an extent, or on disk if no extent is that large. */
static int assemble(struct dirty_file *dirty, struct dirty_part *part, struct range range)
{
	int ret = 0;

	if (range_len(range) <= dirty->cache->block_size)
		ret = part_load(dirty, part, range_len(range));
	return ret ? ret : part_fill_gaps(dirty, part, range);
}

/* The store is to copy the part from @source, if that is set. */
static int send_part(struct dirty_file *dirty, struct dirty_part *part, struct range range,
		     const struct version *source)
{
	int ret = multipart_begin(&dirty->upload, may_copy(dirty));

	if (!ret && !source)
		ret = assemble(dirty, part, range);
	return ret ? ret : multipart_send_part(&dirty->upload, part, range, source);
}

int parts_send_full(struct dirty_file *dirty, unsigned from_index, const struct dirty_part *except)
{
	int sent = 0;

	for (unsigned i = from_index; i < dirty->part_slots; i++) {
		struct dirty_part *part = dirty->parts[i];
		int ret;

		if (!part || part == except || !multipart_part_is_open(&dirty->upload, part) ||
		    !ranges_cover(&dirty->ranges, part_range(dirty, part)))
			continue;
		ret = send_part(dirty, part, part_range(dirty, part), NULL);
		if (ret)
			return ret;
		sent++;
	}
	return sent;
}

/* Parts that we keep back for a single PUT must leave the pool to others' writes. */
static bool should_hold(const struct dirty_file *dirty, const struct dirty_part *part)
{
	return !dirty->upload.id && !part->on_disk && dirty->size <= single_max(dirty) &&
	       dirty->cache->dirty_memory <= dirty->cache->mem / 4;
}

/* The first part waits, as programs come back to patch a header. So does one that fails to load. */
void part_send_or_hold(struct dirty_file *dirty, struct dirty_part *part)
{
	bool held = dirty->holding_parts;

	if (!part->index)
		return;
	dirty->holding_parts = should_hold(dirty, part);
	if (held && !dirty->holding_parts)
		parts_send_full(dirty, 1, NULL);
	else if (!dirty->holding_parts)
		send_part(dirty, part, part_range(dirty, part), NULL);
}

/* A single PUT of more than the first part. Return: -EAGAIN if there is no room just now. */
static int commit_large_put(struct dirty_file *dirty)
{
	struct range range = { 0, dirty->size };
	struct dirty_part all = { 0 };
	int ret;

	if (memory_try_for_commit(dirty->cache, dirty->size, &all.buf))
		return -EAGAIN;
	dirty->base_reader.limit = 0;
	ret = dirty_file_read(dirty, &dirty->base_reader, range, buf_pin(all.buf)->data);
	buf_unpin(all.buf);
	if (!ret)
		ret = upload_commit_put(&dirty->upload, &all, dirty->size);
	memory_free_dirty(dirty->cache, all.buf);
	return ret;
}

static int commit_small_put(struct dirty_file *dirty)
{
	struct dirty_part *part = NULL;
	int ret = 0;

	if (dirty->size) {
		part = part_get(dirty, 0);
		ret = part ? assemble(dirty, part, (struct range){ 0, dirty->size }) : -ENOMEM;
	}
	return ret ? ret : upload_commit_put(&dirty->upload, part, dirty->size);
}

enum commit_pass {
	SEND_CHANGED, /* first, which frees their memory for any others to pass through */
	COPY_UNCHANGED,
	SEND_UNCHANGED, /* those that the store would not copy */
	PASSES
};

static int run_pass(struct dirty_file *dirty, const struct plan_input *input, enum commit_pass pass)
{
	struct object_upload *upload = &dirty->upload;
	int ret = pass == SEND_UNCHANGED ? multipart_drain(upload) : 0;

	for (unsigned i = 0; i < plan_parts(input) && !ret; i++) {
		struct dirty_part *part = i < dirty->part_slots ? dirty->parts[i] : NULL;
		struct plan_step step = plan_step(input, i);

		if (step.unchanged != (pass != SEND_CHANGED) ||
		    (part && !multipart_part_is_open(upload, part)))
			continue;
		if (pass == COPY_UNCHANGED && (upload->cannot_copy || !may_copy(dirty)))
			break;
		part = part_get(dirty, i);
		if (!part)
			return -ENOMEM;
		ret = send_part(dirty, part, step.range,
				pass == COPY_UNCHANGED ? dirty->base : NULL);
	}
	return ret;
}

static int send_and_finish(struct dirty_file *dirty, const struct plan_input *input)
{
	int ret = 0;

	for (enum commit_pass pass = 0; pass < PASSES && !ret; pass++)
		ret = run_pass(dirty, input, pass);
	if (!ret)
		ret = multipart_drain(&dirty->upload);
	return ret ? ret
		   : upload_commit_parts(&dirty->upload, dirty->parts, plan_parts(input),
					 dirty->size);
}

static int reopen_part(struct dirty_file *dirty, struct dirty_part *part)
{
	if (!part || part->state != PART_SENT)
		return 0;
	if (!part->source)
		return part_reopen(dirty, part);
	part->state = PART_OPEN;
	return 0;
}

int dirty_file_pad(struct dirty_file *dirty)
{
	struct grid grid = dirty->cache->grid;
	int ret = reopen_part(dirty, part_find(dirty, grid_index(grid, dirty->size)));

	if (!ret)
		dirty->size = grid_part(grid, dirty->upload.index_end - 1).start + 1;
	return ret == PART_DROPPED ? -EIO : ret;
}

/* Return: whether every part could be opened again, and then the upload has been given up. */
static bool reopen_all_parts(struct dirty_file *dirty, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		if (reopen_part(dirty, part_find(dirty, i)))
			return false;
	multipart_abort(&dirty->upload);
	return true;
}

/* Ceph 16 refuses to finish an upload without all its parts, of which a truncation may have cut
 * some. */
static int commit_parts(struct dirty_file *dirty, const struct plan_input *input)
{
	struct object_upload *upload = &dirty->upload;
	int ret = send_and_finish(dirty, input);

	if (ret != -EIO || upload->index_end <= plan_parts(input) || multipart_drain(upload) ||
	    !upload->failure.refused || upload->failure.gone)
		return ret;
	if (!reopen_all_parts(dirty, plan_parts(input)))
		return COMMIT_NEEDS_PADDING;
	log_info("\"%s\": uploading it again, without the parts that were cut off",
		 upload->new_version->key);
	return send_and_finish(dirty, input);
}

static int execute_plan(struct dirty_file *dirty, struct plan_input *input)
{
	if (plan_is_copy(input)) {
		int ret = upload_commit_copy(&dirty->upload, dirty->base);

		if (ret != -EOPNOTSUPP)
			return ret;
	}
	if (!plan_parts(input) && input->size > input->grid.first_size) {
		int ret = commit_large_put(dirty);

		if (ret != -EAGAIN)
			return ret;
		input->single_max = 0;
	}
	return plan_parts(input) ? commit_parts(dirty, input) : commit_small_put(dirty);
}

int dirty_file_commit(struct dirty_file *dirty, struct version **out)
{
	struct plan_input input = {
		.grid = dirty->cache->grid,
		.size = dirty->size,
		.base_len = dirty->base_len,
		.dirty = &dirty->ranges,
		.upload_begun = dirty->upload.id != NULL,
		.single_max = single_max(dirty),
		.base_size = dirty->base ? dirty->base->object.size : 0,
		.copy_max = dirty->cache->store->copy_max,
	};
	int ret = upload_error(&dirty->upload);

	dirty->upload.committing = true;
	dirty->upload.new_bytes = dirty->ranges.total || dirty->size != input.base_size;
	memory_writeback_begin(dirty->cache);
	if (!ret)
		ret = execute_plan(dirty, &input);
	memory_writeback_end(dirty->cache);
	if (!ret)
		*out = version_get(dirty->upload.new_version);
	return ret;
}
