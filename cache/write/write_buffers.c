#include "write_buffers.h"

#include "base/clock.h"
#include "base/log.h"
#include "dirty_parts.h"
#include "kept_changes/inventory.h"
#include "memory/budget.h"
#include "upload/multipart.h"
#include "upload/sent_parts.h"
#include "writeback.h"

/* How long a sequential writer waits for other files' transfers to free memory before it spills. */
#define SEQUENTIAL_WAIT_MAX (250 * MSEC)

/* With memory and disk both full, how long a writer waits if nothing is being uploaded or freed. */
#define IDLE_WAIT_MAX (5 * SEC)

struct buffer_request {
	struct dirty_file *dirty;
	struct dirty_part *part;
	struct range range; /* to be written; empty if the part is only being reopened */
	const char *data;
	size_t len;	 /* the size of buffer that the part needs */
	bool sequential; /* the part is likely to be filled and sent soon */
};

static int put_data(const struct buffer_request *req)
{
	return range_len(req->range) ? part_write(req->dirty, req->part, req->range, req->data) : 0;
}

/*
 * Move the part to a new buffer, and write the data. Return: -EAGAIN if there is no memory for it.
 */
static int try_memory(const struct buffer_request *req, bool whole_part)
{
	struct dirty_file *dirty = req->dirty;
	size_t len = whole_part ? range_len(part_range(dirty, req->part)) : req->len;
	struct buf *buf;
	int ret;

	if (len > dirty->cache->block_size || memory_try_dirty(dirty->cache, len, whole_part, &buf))
		return -EAGAIN;
	ret = part_move_to_extent(dirty, req->part, buf);
	return ret ? ret : put_data(req);
}

/*
 * Free memory by spilling another part of the same file to disk. That is usually the file's first
 * part, which is held back until the commit. Return: whether a part was spilled.
 */
static bool spill_another_part(const struct buffer_request *req)
{
	for (unsigned i = 0; i < req->dirty->part_slots; i++) {
		struct dirty_part *part = part_find(req->dirty, i);

		if (part && part != req->part && part->buf)
			return part_move_to_disk(req->dirty, part) == 0;
	}
	return false;
}

/*
 * Get a buffer for the whole part. Wait for this file's own uploads, and briefly for those of other
 * files.
 */
static int try_memory_sequential(const struct buffer_request *req)
{
	struct cache *cache = req->dirty->cache;
	int64_t deadline = clock_now() + SEQUENTIAL_WAIT_MAX;

	for (;;) {
		uint64_t seen = event_count(&cache->changed);
		bool busy = multipart_is_busy(&req->dirty->upload),
		     others = cache->writebacks || cache->fetches;
		int ret = try_memory(req, true);

		if (ret != -EAGAIN)
			return ret;
		if (busy)
			multipart_wait_any(&req->dirty->upload);
		else if (others && clock_now() < deadline)
			event_wait(&cache->changed, seen, deadline);
		else if (!spill_another_part(req))
			return -EAGAIN;
	}
}

/*
 * Failing to create the spill file counts as a full disk, unless the cause is a lack of file
 * descriptors.
 */
static int try_disk(const struct buffer_request *req)
{
	int ret = upload_ensure_spill(&req->dirty->upload);

	if (ret)
		return ret == -ENFILE ? ret : -ENOSPC;
	ret = part_move_to_disk(req->dirty, req->part);
	return ret ? ret : put_data(req);
}

/*
 * Free space by dropping this file's disk copies of sent parts, or else by uploading its full
 * parts. Return: a positive number if that did anything, 0 if not, or an error.
 */
static int free_own_space(const struct buffer_request *req)
{
	struct dirty_file *dirty = req->dirty;
	bool freed = multipart_is_busy(&dirty->upload);
	int ret;

	if (dirty->detached) /* the local data is the only copy */
		return false;
	for (unsigned i = 0; i < dirty->part_slots; i++) {
		struct dirty_part *part = part_find(dirty, i);

		if (part && part != req->part && part->state == PART_SENT && part->on_disk) {
			upload_free_disk(&dirty->upload, part);
			freed = true;
		}
	}
	if (freed)
		return freed;
	ret = parts_send_full(dirty, 1, req->part);
	return ret ? ret : parts_send_full(dirty, 0, req->part);
}

static int try_anywhere(const struct buffer_request *req)
{
	int ret = try_memory(req, false);

	if (ret == -EAGAIN)
		ret = try_memory(req, true);
	return ret == -EAGAIN ? try_disk(req) : ret;
}

/*
 * The disk is full of unsaved data. Keep trying for as long as others are freeing space, but no
 * longer than the mount's time-out.
 */
static int wait_for_space(const struct buffer_request *req)
{
	struct cache *cache = req->dirty->cache;
	int64_t wait = MIN(cache->timeout, IDLE_WAIT_MAX), idle_since = clock_now();
	int64_t deadline = idle_since + cache->timeout;

	for (uint64_t releases = cache->dirty_releases;;) {
		uint64_t seen = event_count(&cache->changed);
		int ret = try_anywhere(req);

		if (ret != -ENOSPC)
			return ret;
		ret = upload_error(&req->dirty->upload);
		if (!ret)
			ret = free_own_space(req) ?: kept_evict_fragment(cache);
		if (ret < 0)
			return ret;
		if (ret)
			continue;
		/*
		 * Restart the idle timer if others are uploading or have freed space. This file's
		 * own commit also counts in @writebacks, but is left out, since it would be waiting
		 * for itself.
		 */
		if (cache->writebacks > req->dirty->upload.committing ||
		    cache->dirty_releases != releases)
			idle_since = clock_now();
		releases = cache->dirty_releases;
		if (clock_now() >= MIN(idle_since + wait, deadline))
			break;
		event_wait(&cache->changed, seen, MIN(idle_since + wait, deadline));
	}
	log_error("\"%s\": memory and disk are full of data that cannot be uploaded yet; "
		  "raise cache_size=, or give a cache_dir= with more room",
		  req->dirty->upload.new_version->key);
	return -ENOSPC;
}

/*
 * Choose the buffer size, and guess whether the writer is sequential. A small file's buffer starts
 * small and grows. A writer that has filled the previous part will probably fill this one too.
 */
static void size_request(struct buffer_request *req)
{
	const struct dirty_file *dirty = req->dirty;
	struct range whole = part_range(dirty, req->part);
	struct range used = ranges_hull(&dirty->ranges, whole, true);
	struct range before = { 0, req->range.start };

	req->len = MAX(MAX(used.end, req->range.end), whole.start) - whole.start;
	if (req->part->index)
		before = grid_part(dirty->cache->grid, req->part->index - 1);
	req->sequential = !dirty->detached && range_len(whole) <= dirty->cache->block_size &&
			  (req->part->index || pool_extent_size(req->len) >= whole.end) &&
			  (!range_len(before) || ranges_cover(&dirty->ranges, before));
}

int part_buffer_write(struct dirty_file *dirty, struct dirty_part *part, struct range range,
		      const char *data)
{
	struct buffer_request req = { .dirty = dirty, .part = part, .range = range, .data = data };
	int ret = -EAGAIN;

	if (part->buf && range.end <= part_range(dirty, part).start + part->buf->len)
		return put_data(&req);
	/* Pin the sent part's data, or allocating the new buffer could evict it. */
	if (part->state == PART_SENT && !part->on_disk && !part_is_copied(part)) {
		part->sent_buf =
			version_pin_extent(dirty->upload.new_version, part_range(dirty, part));
		if (!part->sent_buf)
			return PART_DROPPED;
	}
	size_request(&req);
	if (!part->on_disk)
		ret = req.sequential ? try_memory_sequential(&req) : try_memory(&req, false);
	if (ret == -EAGAIN)
		ret = try_disk(&req);
	if (ret == -ENOSPC)
		ret = wait_for_space(&req);
	buf_unpin(part->sent_buf);
	part->sent_buf = NULL;
	return ret;
}

int part_reopen(struct dirty_file *dirty, struct dirty_part *part)
{
	return part_buffer_write(dirty, part, (struct range){ 0, 0 }, NULL);
}
