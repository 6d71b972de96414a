#include "kept_replay.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "dirty_file.h"
#include "dirty_parts.h"
#include "writeback.h"

#define STEP MIB

/* Return: -ENODEV if the kept data cannot be read, to distinguish that from a store error. */
static int replay_bytes(struct dirty_file *dirty, const struct kept *kept, struct range range,
			char *bytes)
{
	while (range_len(range)) {
		size_t len = MIN(range_len(range), STEP);
		ssize_t done = kept_read(kept, range.start, len, bytes);

		if (done)
			log_error("cannot read %s" KEPT_DATA_SUFFIX ": %s", kept->path,
				  strerror(-done));
		done = done ? -ENODEV : dirty_file_write(dirty, range.start, bytes, len);
		if (done < 0)
			return done;
		range.start += done;
	}
	return 0;
}

/*
 * The replay has written up to @written_to, and continues at @next. If @next is in a later part,
 * fill the gaps in the part just written and send it now. Otherwise scattered writes would all
 * spill, and so be on disk twice, although the kept change may have filled the disk already.
 */
static int send_if_passed(struct dirty_file *dirty, uint64_t written_to, uint64_t next)
{
	struct dirty_part *part = part_find(dirty, grid_index(dirty->cache->grid, written_to - 1));
	struct range whole = part_range(dirty, part);
	int ret;

	if (dirty->detached || next < whole.end || !part->index ||
	    ranges_cover(&dirty->ranges, whole))
		return 0;
	ret = part_fill_gaps(dirty, part, whole);
	if (!ret)
		part_send_or_hold(dirty, part);
	return ret;
}

static int replay_ranges(struct dirty_file *dirty, const struct kept *kept, char *bytes)
{
	uint64_t written_to = 0;
	int ret = 0;

	for (const struct kept_range *each = kept->ranges;
	     each < kept->ranges + kept->count && !ret; each++) {
		struct range range = { each->start, each->end };

		if (each->kind == KEPT_UPLOADED)
			ret = dirty_file_add_receipt(dirty, range, each->receipt);
		if (each->kind != KEPT_ON_DISK)
			continue;
		ret = written_to ? send_if_passed(dirty, written_to, range.start) : 0;
		if (!ret)
			ret = replay_bytes(dirty, kept, range, bytes);
		if (!ret)
			ret = upload_error(&dirty->upload);
		written_to = range.end;
	}
	return ret;
}

static uint64_t end_of_unchanged(const struct kept *kept)
{
	size_t count = kept->count;

	while (count && kept->ranges[count - 1].kind != KEPT_UNCHANGED)
		count--;
	return count ? kept->ranges[count - 1].end : 0;
}

static int resume_upload(struct object_upload *upload, const struct kept *kept)
{
	/*
	 * If the base has been deleted, the upload still has the tags and ACL that it was begun
	 * with. The commit copies tags and ACL from the key in @predecessor, so naming the missing
	 * object there makes the commit drop them.
	 */
	if (!upload->predecessor && *kept->base.etag)
		upload->predecessor = upload->new_version->key;
	upload->kept_open = true;
	upload->will_copy = kept->will_copy;
	upload->cannot_copy = !kept->will_copy;
	upload->meta_outdated = kept->meta_outdated;
	upload->id = strdup(kept->upload_id);
	return upload->id ? fields_copy(&upload->meta, &kept->meta) : -ENOMEM;
}

int kept_replay(struct dirty_file *dirty, const struct kept *kept)
{
	char *bytes = malloc(STEP);
	int ret = bytes ? 0 : -ENOMEM;

	dirty->base_len = MIN(dirty->base_len, end_of_unchanged(kept));
	dirty->size = kept->size;
	if (!ret && kept->upload_id)
		ret = resume_upload(&dirty->upload, kept);
	ret = ret ?: replay_ranges(dirty, kept, bytes);
	free(bytes);
	if (ret != -ENODEV && ret != -EBADMSG)
		return ret;
	dirty->upload.failure.refused = true; /* no later attempt would fare better */
	return -EIO;
}
