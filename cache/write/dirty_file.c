#include "dirty_file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "dirty_parts.h"
#include "upload/multipart.h"
#include "write_buffers.h"
#include "writeback.h"

/*
 * Limits on the number of dirty ranges, for one file and for the mount. Beyond either, a write is
 * joined to the nearest dirty range in its part, by filling the gap from the base. This bounds the
 * memory and the time that scattered writes take.
 */
enum {
	FILE_RANGES_MAX = 1 << 16,
	CACHE_RANGES_MAX = 1 << 18
};

#define FILL_STEP MIB

int dirty_file_check_size(const struct cache *cache, const char *key, uint64_t size)
{
	if (size <= cache->file_size_max)
		return 0;
	log_error("\"%s\": files can be written up to %" PRIu64 " GiB; raise part_size=", key,
		  cache->file_size_max / GIB);
	return -EFBIG;
}

int dirty_file_create(struct cache *cache, const struct commit_target *target, struct version *base,
		      struct dirty_file **out)
{
	struct dirty_file *dirty = calloc(1, sizeof(*dirty));

	if (!dirty || upload_init(&dirty->upload, cache, target)) {
		free(dirty);
		return -ENOMEM;
	}
	dirty->cache = cache;
	read_context_init(&dirty->base_reader);
	dirty->base_reader.alone = true;
	if (base) {
		dirty->base = version_get(base);
		dirty->upload.predecessor = base->key;
		dirty->size = dirty->base_len = base->object.size;
	}
	*out = dirty;
	return 0;
}

/* Update the mount's totals after a change to the dirty ranges, which used to be @before. */
static void account(struct dirty_file *dirty, const struct ranges *before)
{
	dirty->cache->dirty_bytes += dirty->ranges.total - before->total;
	dirty->cache->dirty_ranges += dirty->ranges.count - before->count;
}

static void clip_dirty(struct dirty_file *dirty, uint64_t end)
{
	struct ranges before = dirty->ranges;

	ranges_clip(&dirty->ranges, end);
	account(dirty, &before);
}

void dirty_file_destroy(struct dirty_file *dirty)
{
	parts_free(dirty, 0);
	free(dirty->parts);
	clip_dirty(dirty, 0);
	ranges_free(&dirty->ranges);
	read_context_fini(dirty->cache, &dirty->base_reader);
	upload_fini(&dirty->upload);
	version_put(dirty->successor);
	version_put(dirty->base);
	free(dirty);
}

void dirty_file_rebase(struct dirty_file *dirty, struct version *base, struct version *new_version)
{
	version_put(dirty->successor);
	dirty->successor = NULL;
	version_put(dirty->base);
	dirty->base = base ? version_get(base) : NULL;
	dirty->upload.predecessor = base ? base->key : NULL;
	version_put(dirty->upload.new_version);
	dirty->upload.new_version = new_version;
}

void dirty_file_swap_base(struct dirty_file *dirty, struct version *base)
{
	struct object_upload *upload = &dirty->upload;

	for (unsigned i = 0; i < dirty->part_slots; i++) {
		struct dirty_part *part = part_find(dirty, i);

		if (part && part->source && part->source == dirty->base) {
			part->state = PART_OPEN;
			part->source = NULL;
		}
	}
	upload->predecessor = base->key;
	version_put(dirty->successor);
	dirty->successor = NULL;
	version_put(dirty->base);
	dirty->base = version_get(base);

	LOCK_GUARD(&upload->lock);
	if (upload->error == -ESTALE)
		upload->error = 0;
}

void dirty_file_detach(struct dirty_file *dirty)
{
	dirty->detached = true;
	multipart_abort(&dirty->upload);
}

void dirty_file_orphan(struct dirty_file *dirty)
{
	dirty_file_detach(dirty);
	for (unsigned i = 0; i < dirty->part_slots && dirty->upload.keep_sent; i++)
		if (dirty->parts[i] && dirty->parts[i]->state == PART_SENT)
			part_move_to_disk(dirty, dirty->parts[i]); /* fails if it was evicted */
}

int dirty_file_mark(struct dirty_file *dirty, struct range range)
{
	struct ranges before = dirty->ranges;
	int ret = ranges_add(&dirty->ranges, range);

	account(dirty, &before);
	return ret;
}

int dirty_file_add_receipt(struct dirty_file *dirty, struct range range,
			   const struct store_part *receipt)
{
	unsigned index = grid_index(dirty->cache->grid, range.start);
	struct range whole = grid_part(dirty->cache->grid, index);
	struct dirty_part *part = part_get(dirty, index);

	if (!part)
		return -ENOMEM;
	if (range.start != whole.start || range.end != MIN(whole.end, dirty->size))
		return -EBADMSG;
	part->state = PART_SENT;
	part->range = range;
	part->receipt = *receipt;
	return dirty_file_mark(dirty, range);
}

/* Read @range, ignoring the dirty ranges: the base's bytes, and zeros beyond @base_len. */
static int read_unchanged(struct dirty_file *dirty, struct read_context *reader, struct range range,
			  char *out)
{
	struct range stored = { range.start, MAX(range.start, MIN(range.end, dirty->base_len)) };

	if (dirty->original)
		return dirty_file_read(dirty->original, reader, range, out);
	memset(out + range_len(stored), 0, range.end - stored.end);
	return range_len(stored)
		       ? version_copy(dirty->successor ?: dirty->base, reader, stored, out)
		       : 0;
}

int dirty_file_read(struct dirty_file *dirty, struct read_context *reader, struct range range,
		    char *out)
{
	int ret = 0;

	while (range_len(range) && !ret) {
		struct range run = range;

		if (ranges_run(&dirty->ranges, range, &run.end)) {
			struct dirty_part *part =
				part_find(dirty, grid_index(dirty->cache->grid, run.start));

			run.end = MIN(run.end, part_range(dirty, part).end);
			ret = part_read(dirty, part, run, out);
		} else {
			ret = read_unchanged(dirty, reader, run, out);
		}
		out += range_len(run);
		range.start = run.end;
	}
	return ret;
}

/* Fill all the gaps in @step from a single read of the base, for which @bytes is the buffer. */
static int fill_step(struct dirty_file *dirty, struct dirty_part *part, struct range step,
		     char *bytes)
{
	int ret = read_unchanged(dirty, &dirty->base_reader, step, bytes);

	for (struct range run = step; run.start < step.end && !ret; run.start = run.end) {
		if (ranges_run(&dirty->ranges, (struct range){ run.start, step.end }, &run.end))
			continue;
		ret = part_buffer_write(dirty, part, run, bytes + (run.start - step.start));
		if (!ret)
			ret = dirty_file_mark(dirty, run);
	}
	return ret;
}

int part_fill_gaps(struct dirty_file *dirty, struct dirty_part *part, struct range range)
{
	struct range step = ranges_hull(&dirty->ranges, range, false);
	char *bytes = range_len(step) ? malloc(MIN(range_len(step), FILL_STEP)) : NULL;
	int ret = range_len(step) && !bytes ? -ENOMEM : 0;

	/* Stop read-ahead at this part's end if the store may be able to copy the next part. */
	dirty->base_reader.limit =
		dirty->upload.cannot_copy || dirty->detached ? 0 : part_range(dirty, part).end;
	for (; range_len(step) && !ret; step = ranges_hull(&dirty->ranges, range, false)) {
		step.end = MIN(step.end, step.start + FILL_STEP);
		ret = fill_step(dirty, part, step, bytes);
	}
	free(bytes);
	return ret;
}

int dirty_file_copy_up(struct dirty_file *dirty, uint64_t *off)
{
	struct dirty_part *part = part_get(dirty, grid_index(dirty->cache->grid, *off));
	struct range range = { .start = *off };

	if (!part)
		return -ENOMEM;
	*off = range.end = MIN(part_range(dirty, part).end, dirty->base_len);
	return part_fill_gaps(dirty, part, range);
}

static bool has_too_many_ranges(const struct dirty_file *dirty)
{
	return dirty->ranges.count >= FILE_RANGES_MAX ||
	       dirty->cache->dirty_ranges >= CACHE_RANGES_MAX;
}

/* If the file is to grow to @size, a copied last part that is short has to be sent again. */
static int reopen_short_part(struct dirty_file *dirty, uint64_t size)
{
	struct dirty_part *part;

	if (!dirty->upload.copy_source || size <= dirty->size)
		return 0;
	part = part_find(dirty, grid_index(dirty->cache->grid, dirty->size));
	return part && part_is_copied(part) ? part_reopen(dirty, part) : 0;
}

ssize_t dirty_file_write(struct dirty_file *dirty, uint64_t off, const char *data, size_t len)
{
	struct dirty_part *part = part_get(dirty, grid_index(dirty->cache->grid, off));
	struct range whole, range;
	bool was_full;
	int ret;

	if (!part)
		return -ENOMEM;
	whole = part_range(dirty, part);
	range = (struct range){ off, MIN(off + len, whole.end) };
	was_full = ranges_cover(&dirty->ranges, whole);
	dirty->patched |= off < dirty->base_len;
	ret = reopen_short_part(dirty, range.end);
	if (!ret && has_too_many_ranges(dirty))
		ret = part_fill_gaps(dirty, part, ranges_bridge(&dirty->ranges, range, whole));
	if (!ret)
		ret = part_buffer_write(dirty, part, range, data);
	if (!ret)
		ret = dirty_file_mark(dirty, range);
	if (ret) {
		clip_dirty(dirty, dirty->size); /* filling the gap may have gone past the end */
		return ret;
	}
	dirty->size = MAX(dirty->size, range.end);

	/*
	 * Send the part only if this write has just filled it. A part that was already full is
	 * being overwritten, and may well be overwritten again, so it waits for the commit.
	 */
	if (!was_full && !dirty->detached && ranges_cover(&dirty->ranges, whole))
		part_send_or_hold(dirty, part);
	return range_len(range);
}

int dirty_file_transfer(struct dirty_file *to, uint64_t off, struct dirty_file *from,
			struct range range)
{
	char *bytes = malloc(MIN(range_len(range), FILL_STEP) + 1);
	bool detached = to->detached;
	ssize_t ret = bytes ? 0 : -ENOMEM;

	to->detached = true;
	for (; range_len(range) && ret >= 0; range.start += MAX(ret, 0), off += MAX(ret, 0)) {
		struct range step = range_within(range.start, FILL_STEP, range.end);

		ret = dirty_file_read(from, &from->base_reader, step, bytes)
			      ?: dirty_file_write(to, off, bytes, range_len(step));
	}
	to->detached = detached;
	free(bytes);
	return MIN(ret, 0);
}

/*
 * Drop all data from the offset @size on. If that offset is inside a part that has been sent, the
 * part is reopened, since it has to be sent again, shorter.
 */
static int cut_parts(struct dirty_file *dirty, uint64_t size)
{
	unsigned index = grid_index(dirty->cache->grid, size);
	struct dirty_part *part = part_find(dirty, index);
	bool cut_through = size > grid_part(dirty->cache->grid, index).start;

	if (cut_through && part && part->state == PART_SENT) {
		int ret = part_reopen(dirty, part);

		if (ret)
			return ret;
	}
	if (cut_through && part && part->on_disk)
		spill_discard(dirty->upload.spill,
			      (struct range){ size, part_range(dirty, part).end });
	parts_free(dirty, index + cut_through);
	version_drop_extents(dirty->upload.new_version, (struct range){ size, UINT64_MAX });
	if (!size) {
		multipart_abort(&dirty->upload);
		version_put(dirty->upload.copy_source);
		dirty->upload.copy_source = NULL;
	}
	return 0;
}

int dirty_file_truncate(struct dirty_file *dirty, uint64_t size)
{
	int ret = size < dirty->size ? cut_parts(dirty, size) : reopen_short_part(dirty, size);

	if (ret)
		return ret;
	clip_dirty(dirty, size);
	dirty->base_len = MIN(dirty->base_len, size);
	dirty->size = size;
	return 0;
}
