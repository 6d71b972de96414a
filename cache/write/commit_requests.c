#include "commit_requests.h"

#include <string.h>

#include "base/log.h"
#include "commit_plan.h"
#include "dirty_file.h"
#include "dirty_parts.h"
#include "memory/budget.h"
#include "upload/conditional_commit.h"
#include "upload/multipart.h"
#include "version_ancestry.h"
#include "write_buffers.h"
#include "writeback.h"

/* Make @part hold all of @range: in a buffer, or on disk if no extent can be that large. */
static int assemble(struct dirty_file *dirty, struct dirty_part *part, struct range range)
{
	int ret = part_load(dirty, part, range_len(range));

	return ret ? ret : part_fill_gaps(dirty, part, range);
}

/* Start uploading @range as @part; or, if there is a @source, have the store copy it from there. */
static int send_part(struct dirty_file *dirty, struct dirty_part *part, struct range range,
		     const struct version *source)
{
	int ret = multipart_begin(&dirty->upload, writeback_may_copy(dirty));

	if (!ret && !source)
		ret = assemble(dirty, part, range);
	return ret ? ret : multipart_send_part(&dirty->upload, part, range, source);
}

/*
 * Gather a file of several parts into one extent, and store it by a single PUT. Return: -EAGAIN if
 * no such extent is available just now.
 */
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

/* Store a file that fits in its first part by a single PUT. */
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

/* A multipart commit goes over the parts three times, in this order. */
enum commit_pass {
	SEND_CHANGED, /* first, to free their memory for the other passes */
	COPY_UNCHANGED,
	SEND_UNCHANGED, /* the parts that the store would not copy */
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
		if (pass == COPY_UNCHANGED && (upload->cannot_copy || !writeback_may_copy(dirty)))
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

/*
 * Reopen @part if it has been sent, so that the commit sends it again. A part that the store copied
 * from the base has no local data, so it needs no memory or disk space.
 */
static int reopen_part(struct dirty_file *dirty, struct dirty_part *part)
{
	if (!part || part->state != PART_SENT)
		return 0;
	if (!part->source || part_is_copied(part))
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

/*
 * Reopen the first @count parts, and abort the upload, so that it can start afresh. Return: false,
 * without aborting, if a part could not be reopened.
 */
static bool reopen_all_parts(struct dirty_file *dirty, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		if (reopen_part(dirty, part_find(dirty, i)))
			return false;
	multipart_abort(&dirty->upload);
	return true;
}

/*
 * Ceph 16 refuses to complete an upload unless all the parts that were sent are included, but a
 * truncation may have cut some off. In that case the file is uploaded again without them.
 */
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

/* Whether the store can give @base new metadata under @key without copying its bytes. */
static bool stays_in_place(const struct version *base, const char *key)
{
	return base && base->cache->store->renames && strcmp(base->key, key) == 0;
}

static int execute_plan(struct dirty_file *dirty, struct plan_input *input)
{
	if (plan_is_copy(input)) {
		int ret = upload_commit_copy(&dirty->upload, dirty->base);

		if (ret == -EOPNOTSUPP)
			ret = dirty_file_check_size(dirty->cache, dirty->upload.target->key,
						    dirty->size)
				      ?: ret;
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

static int commit(struct dirty_file *dirty, const struct fields *base_meta, struct version **out)
{
	struct plan_input input = {
		.grid = dirty->cache->grid,
		.size = dirty->size,
		.base_len = dirty->base_len,
		.dirty = &dirty->ranges,
		.upload_begun = dirty->upload.id != NULL,
		.single_max = writeback_large_put_max(dirty),
		.base_size = dirty->base ? dirty->base->object.size : 0,
		.copy_max = stays_in_place(dirty->base, dirty->upload.target->key)
				    ? UINT64_MAX
				    : dirty->cache->store->copy_max,
	};
	int ret = upload_error(&dirty->upload);
	struct ancestry ancestry;

	dirty->upload.committing = true;
	dirty->upload.new_bytes = dirty->ranges.total || dirty->size != input.base_size;
	memory_writeback_begin(dirty->cache);
	commit_ancestry_begin(dirty, base_meta, &ancestry);
	if (!ret)
		ret = execute_plan(dirty, &input);
	commit_ancestry_end(dirty, ret);
	memory_writeback_end(dirty->cache);
	if (!ret)
		*out = version_get(dirty->upload.new_version);
	return ret;
}

int dirty_file_commit(struct dirty_file *dirty, struct version **out)
{
	return commit(dirty, &dirty->upload.base_meta, out);
}

static int commit_and_destroy(struct dirty_file *dirty, const struct fields *base_meta,
			      struct commit_target *target, struct version **out)
{
	int ret = commit(dirty, base_meta, out);

	if (!ret)
		fields_move(&target->meta, &dirty->upload.meta);
	else if (dirty->upload.failure.lost_request)
		log_error("%s \"%s\": someone else wrote it first",
			  dirty->upload.failure.lost_request, target->key);
	dirty_file_detach(dirty);
	dirty_file_destroy(dirty);
	return ret;
}

int copy_version(struct version *source, const struct fields *source_meta,
		 struct commit_target *target, struct version **out)
{
	struct dirty_file *dirty;
	int ret = stays_in_place(source, target->key)
			  ? 0
			  : dirty_file_check_size(source->cache, target->key, source->object.size);

	ret = ret ?: dirty_file_create(source->cache, target, source, &dirty);
	return ret ?: commit_and_destroy(dirty, source_meta, target, out);
}

int copy_dirty_file(struct dirty_file *original, struct commit_target *target, struct version **out)
{
	struct dirty_file *dirty;
	int ret = dirty_file_create(original->cache, target, NULL, &dirty);

	if (ret)
		return ret;
	dirty->original = original;
	dirty->size = original->size;
	return commit_and_destroy(dirty, NULL, target, out);
}
