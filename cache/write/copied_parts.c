#include "copied_parts.h"

#include "cache/journal.h"
#include "dirty_file.h"
#include "dirty_parts.h"
#include "upload/multipart.h"

/*
 * S3 copies no range from an object this small. A GET and a PUT also take fewer round trips than a
 * multipart upload.
 */
#define SMALL_SOURCE (5 * MIB)

/*
 * Only whole parts can be copied, but the last part of a file may be short. A source that is still
 * in the journal is quicker to read from there than to wait for.
 */
struct range copyable_range(const struct version *source, struct range wanted, uint64_t size)
{
	struct grid grid = source->cache->grid;

	if (source->object.size <= SMALL_SOURCE ||
	    journal_is_queued(source->cache->journal, source->key) ||
	    wanted.end >= source->cache->file_size_max || wanted.start > size ||
	    wanted.start != grid_part(grid, grid_index(grid, wanted.start)).start)
		return (struct range){ 0, 0 };
	if (wanted.end < MAX(source->object.size, size))
		wanted.end = grid_part(grid, grid_index(grid, wanted.end)).start;
	return wanted;
}

static bool may_copy(struct dirty_file *dirty, const struct version *source, struct range range)
{
	const struct object_upload *upload = &dirty->upload;

	return !dirty->detached && !upload->cannot_copy && (!upload->id || upload->will_copy) &&
	       (!upload->copy_source || upload->copy_source == source) &&
	       !ranges_meet(&dirty->ranges, range);
}

static int send_parts(struct dirty_file *dirty, struct range range)
{
	struct object_upload *upload = &dirty->upload;
	int ret = 0;

	while (range_len(range) && !ret && !upload->cannot_copy) {
		struct dirty_part *part =
			part_get(dirty, grid_index(dirty->cache->grid, range.start));
		struct range piece = range;

		if (!part)
			return -ENOMEM;
		if (part->buf || part->on_disk) /* left by a write that failed */
			return -EOPNOTSUPP;
		range.start = piece.end = MIN(part_range(dirty, part).end, range.end);
		ret = multipart_send_part(upload, part, piece, upload->copy_source);
	}
	return ret;
}

/* If the source has changed, a read of it will tell whether that is an error. */
static int confirm_source(struct object_upload *upload)
{
	struct store_req head;
	int ret = upload_check_source(upload, upload->copy_source, &head);

	if (ret)
		ret = head.reply.expired ? store_report(&head) : -EOPNOTSUPP;
	store_req_fini(&head);
	return ret;
}

static int copy_parts(struct dirty_file *dirty, struct range range)
{
	struct object_upload *upload = &dirty->upload;
	int ret = multipart_begin(upload, true) ?: send_parts(dirty, range);

	ret = multipart_drain(upload) ?: ret;
	if (!ret && upload->cannot_copy)
		ret = -EOPNOTSUPP;
	return ret ?: confirm_source(upload) ?: dirty_file_mark(dirty, range);
}

static void forget_parts(struct dirty_file *dirty, struct range range)
{
	struct grid grid = dirty->cache->grid;

	for (unsigned i = grid_index(grid, range.start); i <= grid_index(grid, range.end - 1);
	     i++) {
		struct dirty_part *part = part_find(dirty, i);

		if (part)
			part->state = PART_OPEN;
	}
}

int dirty_file_copy(struct dirty_file *dirty, struct version *source, struct range range)
{
	struct object_upload *upload = &dirty->upload;
	bool had_upload = upload->id;
	int ret;

	if (!may_copy(dirty, source, range))
		return -EOPNOTSUPP;
	if (!upload->copy_source)
		upload->copy_source = version_get(source);
	dirty->patched |= range.start < dirty->base_len;
	ret = copy_parts(dirty, range);
	if (!ret) {
		dirty->size = MAX(dirty->size, range.end);
		return 0;
	}
	forget_parts(dirty, range);
	if (!had_upload)
		multipart_abort(upload);
	return ret;
}
