#include "dirty_snapshot.h"

#include "dirty_file.h"
#include "dirty_parts.h"
#include "upload/multipart.h"

bool dirty_snapshot_is_possible(const struct dirty_file *dirty)
{
	struct grid grid = dirty->cache->grid;
	unsigned parts = dirty->size ? grid_index(grid, dirty->size - 1) + 1 : 0;

	return dirty->size - dirty->base_len <= dirty->ranges.total + grid.first_size &&
	       dirty->upload.index_end <= parts;
}

static int copy_part(struct dirty_file *snapshot, struct dirty_file *dirty, struct dirty_part *part)
{
	struct range rest = part_range(dirty, part);
	int ret = 0;

	if (part->state == PART_SENT)
		return dirty_file_add_receipt(snapshot, part->range, &part->receipt);
	rest.end = MIN(rest.end, snapshot->size);
	for (struct range run = rest; run.start < rest.end && !ret; run.start = run.end)
		if (ranges_run(&dirty->ranges, (struct range){ run.start, rest.end }, &run.end))
			ret = dirty_file_transfer(snapshot, run.start, dirty, run);
	return ret;
}

/* The cached copies of the sent parts belong to the version that is being made, so share that. */
static void borrow_upload(struct dirty_file *snapshot, struct dirty_file *dirty)
{
	multipart_hand_over(&snapshot->upload, &dirty->upload);
	version_put(snapshot->upload.new_version);
	snapshot->upload.new_version = version_get(dirty->upload.new_version);
	snapshot->upload.keep_sent = dirty->upload.keep_sent;
}

int dirty_snapshot_take(struct dirty_file *dirty, uint64_t size, const struct commit_target *target,
			struct dirty_file **out)
{
	struct dirty_file *snapshot;
	int ret = dirty_file_create(dirty->cache, target, dirty->base, &snapshot);

	if (ret)
		return ret;
	snapshot->size = size;
	snapshot->base_len = dirty->base_len;
	ret = fields_copy(&snapshot->upload.base_meta, &dirty->upload.base_meta);
	for (unsigned i = 0; i < dirty->part_slots && !ret; i++)
		if (dirty->parts[i])
			ret = copy_part(snapshot, dirty, dirty->parts[i]);
	if (ret) {
		dirty_file_destroy(snapshot);
		return ret;
	}
	snapshot->patched = dirty->patched;
	if (dirty->upload.id)
		borrow_upload(snapshot, dirty);
	*out = snapshot;
	return 0;
}

/* The original will send the other parts again, so what the snapshot has cached of them must go. */
static void return_upload(struct dirty_file *snapshot, struct dirty_file *dirty)
{
	multipart_hand_over(&dirty->upload, &snapshot->upload);
	for (unsigned i = 0; i < snapshot->part_slots; i++) {
		const struct dirty_part *part = part_find(dirty, i);

		if (!part || part->state != PART_SENT)
			version_drop_extents(dirty->upload.new_version,
					     grid_part(dirty->cache->grid, i));
	}
}

void dirty_snapshot_destroy(struct dirty_file *snapshot, struct dirty_file *dirty)
{
	if (snapshot->upload.id)
		return_upload(snapshot, dirty);
	dirty_file_destroy(snapshot);
}
