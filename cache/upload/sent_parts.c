#include "sent_parts.h"

#include "memory/budget.h"

void upload_mark_clean(struct object_upload *upload, struct dirty_part *part, struct range range)
{
	size_t len = part->buf->len;

	version_add_extent(upload->new_version, range, part->buf);
	part->buf = NULL;
	memory_release_dirty(upload->cache, len);
}

/*
 * Free the memory of uploaded parts that lie far behind the writer, so that it is reused. Otherwise
 * a long write would touch every page of the pool. The first part and the most recent ones stay, in
 * case the writer seeks back. Parts in flight count among those, so a slow store costs no more
 * memory than a fast one.
 */
static void drop_behind(struct object_upload *upload)
{
	uint64_t first_end = upload->cache->grid.first_size, recent = upload->cache->mem / 4;
	uint64_t latest = upload->latest_start;

	if (!upload->keep_sent && latest > first_end + recent)
		version_drop_extents(upload->new_version,
				     (struct range){ first_end, latest - recent });
}

int upload_ensure_spill(struct object_upload *upload)
{
	struct spill *spill, *none = NULL;
	int ret;

	if (upload->spill)
		return 0;
	ret = spill_create(upload->cache->disk, &spill);
	if (!ret && !atomic_compare_exchange_strong(&upload->spill, &none, spill))
		spill_destroy(spill);
	return ret;
}

static void set_on_disk(struct object_upload *upload, struct dirty_part *part, bool on_disk)
{
	if (part->disk_is_copy)
		upload->cache->sent_bytes_on_disk -= range_len(part->range);
	part->disk_is_copy = false;
	part->on_disk = on_disk;
}

void upload_mark_on_disk(struct object_upload *upload, struct dirty_part *part)
{
	set_on_disk(upload, part, true);
}

void upload_free_disk(struct object_upload *upload, struct dirty_part *part)
{
	if (!part->on_disk)
		return;
	set_on_disk(upload, part, false);
	spill_discard(upload->spill, grid_part(upload->cache->grid, part->index));
	memory_release_dirty(upload->cache, 0);
}

/*
 * Whether to keep a disk copy of a sent part for the file's readers. Other files cannot evict such
 * copies, so together they may use only half of the disk budget.
 *
 * A part that may have to be padded and sent again (see COMMIT_NEEDS_PADDING) is always kept,
 * because the upload could never be completed without it.
 */
static bool should_keep_on_disk(struct object_upload *upload, const struct dirty_part *part)
{
	struct disk_status disk;

	if (part->may_be_padded)
		return upload_ensure_spill(upload) == 0;
	if (!upload->keep_sent || upload->committing || upload_ensure_spill(upload))
		return false;
	disk_status(upload->cache->disk, &disk);
	return upload->cache->sent_bytes_on_disk + range_len(part->range) <= disk.size / 2;
}

void upload_release_sent_part(struct object_upload *upload, struct dirty_part *part)
{
	bool keep = should_keep_on_disk(upload, part);

	if (keep && !part->on_disk) {
		struct disk_piece piece = { part->range, buf_pin(part->buf)->data, part->buf };

		part->on_disk = true;
		keep = spill_write(upload->spill, &piece, 1) == 0;
		buf_unpin(part->buf);
	}
	if (keep) {
		part->disk_is_copy = true;
		upload->cache->sent_bytes_on_disk += range_len(part->range);
	} else {
		upload_free_disk(upload, part);
	}
	if (part->buf)
		upload_mark_clean(upload, part, part->range);
	drop_behind(upload);
}
