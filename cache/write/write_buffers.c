/*
 * Finding room for a part's bytes.
 *
 * A part stays in memory if it can, and else goes to disk until it is sent. So no writer depends
 * on another's closing its file. A stream gets the pool's last whole part, and waits for uploads
 * rather than spill, which is why a checkpoint needs no disk.
 */
#include "base/clock.h"
#include "base/log.h"
#include "kept/inventory.h"
#include "parts.h"

/* How long a stream waits for the transfers of other files, before it goes by way of the disk. */
#define SEQUENTIAL_WAIT_MAX (250 * MSEC)

/* How long a writer waits when both are full, no upload is running, and nobody frees any room. */
#define IDLE_WAIT_MAX (5 * SEC)

struct buffer_request {
	struct dirty_file *dirty;
	struct dirty_part *part;
	struct range range; /* may be empty */
	const char *data;
	size_t len;	 /* of the extent that it takes */
	bool sequential; /* the part is likely to be filled, and sent */
};

static int put_data(const struct buffer_request *req)
{
	return range_len(req->range) ? part_write(req->dirty, req->part, req->range, req->data) : 0;
}

/* Return: -EAGAIN if there is no room. */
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

/* A stream's own idle parts make way for it. Mostly that is its first. Return: whether any did. */
static bool spill_another_part(const struct buffer_request *req)
{
	for (unsigned i = 0; i < req->dirty->part_slots; i++) {
		struct dirty_part *part = part_find(req->dirty, i);

		if (part && part != req->part && part->buf)
			return part_move_to_disk(req->dirty, part) == 0;
	}
	return false;
}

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

/* A spill that cannot even be made is a disk without room, unless descriptors are what it lacks. */
static int try_disk(const struct buffer_request *req)
{
	int ret = upload_ensure_spill(&req->dirty->upload);

	if (ret)
		return ret == -ENFILE ? ret : -ENOSPC;
	ret = part_move_to_disk(req->dirty, req->part);
	return ret ? ret : put_data(req);
}

/* Let go of the copies of sent parts, or else send what is full. Return: whether that did any. */
static int free_own_space(const struct buffer_request *req)
{
	struct dirty_file *dirty = req->dirty;
	bool freed = multipart_is_busy(&dirty->upload);
	int ret;

	if (dirty->detached) /* the store has none of it */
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

/* The disk is full of unsaved data. Go on while others make room, if not for ever. */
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

/* A small file starts small and grows. A file that has filled a part will likely fill the next. */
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
	/* Or taking a new extent could evict the very one that has its bytes. */
	if (part->state == PART_SENT && !part->on_disk) {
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

/* It waits for no other file's unsaved data. Instead it overdraws, by one part at most. */
int part_load(struct dirty_file *dirty, struct dirty_part *part, size_t len)
{
	struct buf *buf;
	int ret = 0;

	if (part->buf && part->buf->len >= len)
		return 0;
	while (!ret && memory_try_dirty(dirty->cache, len, true, &buf)) {
		if (!multipart_wait_any(&dirty->upload)) {
			ret = memory_take_for_commit(dirty->cache, len, &buf);
			break;
		}
	}
	return ret ? ret : part_move_to_extent(dirty, part, buf);
}
