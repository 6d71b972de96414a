#include "writeback.h"

#include "dirty_parts.h"
#include "memory/budget.h"
#include "upload/multipart.h"
#include "version_ancestry.h"

bool writeback_may_copy(const struct dirty_file *dirty)
{
	return dirty->base_len > dirty->cache->grid.first_size;
}

uint64_t writeback_large_put_max(const struct dirty_file *dirty)
{
	struct cache *cache = dirty->cache;
	struct store *store = cache->store;

	if (writeback_may_copy(dirty))
		return 0;
	if (store->queue_max || store->token_limit(store, STORE_UPLOAD_PART))
		return store->queue_max;
	return MIN(store->token_limit(store, STORE_PUT), cache->block_size);
}

/*
 * This never waits for another file's unsaved data to be stored. If memory is short, it waits for
 * this file's own parts in flight. If there are none, it exceeds the limit on unsaved data instead,
 * by one part at most.
 */
int part_load(struct dirty_file *dirty, struct dirty_part *part, size_t len)
{
	struct buf *buf;
	int ret = 0;

	if (len > dirty->cache->block_size || (part->buf && part->buf->len >= len))
		return 0;
	while (!ret && memory_try_dirty(dirty->cache, len, true, &buf)) {
		if (!multipart_wait_any(&dirty->upload)) {
			ret = memory_take_for_commit(dirty->cache, len, &buf);
			break;
		}
	}
	return ret ? ret : part_move_to_extent(dirty, part, buf);
}

static int send_full_part(struct dirty_file *dirty, struct dirty_part *part)
{
	struct range range = part_range(dirty, part);
	int ret = multipart_begin(&dirty->upload, writeback_may_copy(dirty));

	if (!ret)
		ret = part_load(dirty, part, range_len(range));
	return ret ? ret : multipart_send_part(&dirty->upload, part, range, NULL);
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
		ret = send_full_part(dirty, part);
		if (ret)
			return ret;
		sent++;
	}
	return sent;
}

/*
 * Whether to hold @part back: for one large PUT, or so that an append's upload begins only when its
 * size is known, and can record its ancestry. Held parts must leave enough memory for other
 * writers.
 */
static bool should_hold(const struct dirty_file *dirty, const struct dirty_part *part)
{
	bool appends = dirty->base_len && dirty_file_extends_base(dirty);

	return !dirty->upload.id && !part->on_disk &&
	       (appends || dirty->size <= writeback_large_put_max(dirty)) &&
	       dirty->cache->dirty_memory <= dirty->cache->mem / 4;
}

/*
 * The first part is not sent from here, because programs often seek back to update a file's header.
 * A part that cannot be loaded into memory stays open, and the commit sends it.
 */
void part_send_or_hold(struct dirty_file *dirty, struct dirty_part *part)
{
	bool held = dirty->holding_parts;

	if (!part->index)
		return;
	dirty->holding_parts = should_hold(dirty, part);
	if (held && !dirty->holding_parts)
		parts_send_full(dirty, 1, NULL);
	else if (!dirty->holding_parts)
		send_full_part(dirty, part);
}
