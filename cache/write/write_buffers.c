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
#define STREAM_WAIT_MAX (250 * MSEC)

/* How long a writer waits when both are full, no upload is running, and nobody frees any room. */
#define IDLE_WAIT_MAX (5 * SEC)

struct request {
	struct draft *draft;
	struct part *part;
	struct range range; /* may be empty */
	const char *data;
	size_t len;  /* of the extent that it takes */
	bool stream; /* the part is likely to be filled, and sent */
};

static int put_data(const struct request *req)
{
	return range_len(req->range) ? part_write(req->draft, req->part, req->range, req->data) : 0;
}

/* Return: -EAGAIN if there is no room. */
static int try_memory(const struct request *req, bool whole_part)
{
	struct draft *draft = req->draft;
	size_t len = whole_part ? range_len(part_range(draft, req->part)) : req->len;
	struct buf *buf;
	int ret;

	if (len > draft->cache->block_size || memory_try_dirty(draft->cache, len, whole_part, &buf))
		return -EAGAIN;
	ret = part_move_to_extent(draft, req->part, buf);
	return ret ? ret : put_data(req);
}

/* A stream's own idle parts make way for it. Mostly that is its first. Return: whether any did. */
static bool spill_another_part(const struct request *req)
{
	for (unsigned i = 0; i < req->draft->slots; i++) {
		struct part *part = part_find(req->draft, i);

		if (part && part != req->part && part->buf)
			return part_move_to_disk(req->draft, part) == 0;
	}
	return false;
}

static int try_memory_as_stream(const struct request *req)
{
	struct cache *cache = req->draft->cache;
	int64_t deadline = clock_now() + STREAM_WAIT_MAX;

	for (;;) {
		uint64_t seen = event_count(&cache->changed);
		bool busy = upload_is_busy(&req->draft->upload),
		     others = cache->draining || cache->fetches;
		int ret = try_memory(req, true);

		if (ret != -EAGAIN)
			return ret;
		if (busy)
			upload_wait_one(&req->draft->upload);
		else if (others && clock_now() < deadline)
			event_wait(&cache->changed, seen, deadline);
		else if (!spill_another_part(req))
			return -EAGAIN;
	}
}

/* A spill that cannot even be made is a disk without room, unless descriptors are what it lacks. */
static int try_disk(const struct request *req)
{
	int ret = upload_need_spill(&req->draft->upload);

	if (ret)
		return ret == -ENFILE ? ret : -ENOSPC;
	ret = part_move_to_disk(req->draft, req->part);
	return ret ? ret : put_data(req);
}

/* Let go of the copies of sent parts, or else send what is full. Return: whether that did any. */
static int free_own_room(const struct request *req)
{
	struct draft *draft = req->draft;
	bool freed = upload_is_busy(&draft->upload);
	int ret;

	if (draft->detached) /* the store has none of it */
		return false;
	for (unsigned i = 0; i < draft->slots; i++) {
		struct part *part = part_find(draft, i);

		if (part && part != req->part && part->state == PART_SENT && part->on_disk) {
			upload_leave_disk(&draft->upload, part);
			freed = true;
		}
	}
	if (freed)
		return freed;
	ret = parts_send_full(draft, 1, req->part);
	return ret ? ret : parts_send_full(draft, 0, req->part);
}

static int try_anywhere(const struct request *req)
{
	int ret = try_memory(req, false);

	if (ret == -EAGAIN)
		ret = try_memory(req, true);
	return ret == -EAGAIN ? try_disk(req) : ret;
}

/* The disk is full of unsaved data. Go on while others make room, if not for ever. */
static int struggle(const struct request *req)
{
	struct cache *cache = req->draft->cache;
	int64_t wait = MIN(cache->timeout, IDLE_WAIT_MAX), idle_since = clock_now();
	int64_t deadline = idle_since + cache->timeout;

	for (uint64_t releases = cache->dirty_releases;;) {
		uint64_t seen = event_count(&cache->changed);
		int ret = try_anywhere(req);

		if (ret != -ENOSPC)
			return ret;
		ret = upload_error(&req->draft->upload);
		if (!ret)
			ret = free_own_room(req) ?: kept_evict_fragment(cache);
		if (ret < 0)
			return ret;
		if (ret)
			continue;
		if (cache->draining > req->draft->upload.committing ||
		    cache->dirty_releases != releases)
			idle_since = clock_now();
		releases = cache->dirty_releases;
		if (clock_now() >= MIN(idle_since + wait, deadline))
			break;
		event_wait(&cache->changed, seen, MIN(idle_since + wait, deadline));
	}
	log_error("\"%s\": memory and disk are full of data that cannot be uploaded yet; "
		  "raise cache_size=, or give a cache_dir= with more room",
		  req->draft->upload.next->key);
	return -ENOSPC;
}

/* A small file starts small and grows. A file that has filled a part will likely fill the next. */
static void size_request(struct request *req)
{
	const struct draft *draft = req->draft;
	struct range whole = part_range(draft, req->part);
	struct range used = ranges_hull(&draft->dirty, whole, true);
	struct range before = { 0, req->range.start };

	req->len = MAX(MAX(used.end, req->range.end), whole.start) - whole.start;
	if (req->part->index)
		before = grid_part(draft->cache->grid, req->part->index - 1);
	req->stream = !draft->detached && range_len(whole) <= draft->cache->block_size &&
		      (req->part->index || pool_extent_size(req->len) >= whole.end) &&
		      (!range_len(before) || ranges_cover(&draft->dirty, before));
}

int part_store(struct draft *draft, struct part *part, struct range range, const char *data)
{
	struct request req = { .draft = draft, .part = part, .range = range, .data = data };
	int ret = -EAGAIN;

	if (part->buf && range.end <= part_range(draft, part).start + part->buf->len)
		return put_data(&req);
	/* Or taking a new extent could evict the very one that has its bytes. */
	if (part->state == PART_SENT && !part->on_disk) {
		part->sent = version_peek(draft->upload.next, part_range(draft, part));
		if (!part->sent)
			return DRAFT_DROPPED;
	}
	size_request(&req);
	if (!part->on_disk)
		ret = req.stream ? try_memory_as_stream(&req) : try_memory(&req, false);
	if (ret == -EAGAIN)
		ret = try_disk(&req);
	if (ret == -ENOSPC)
		ret = struggle(&req);
	buf_unpin(part->sent);
	part->sent = NULL;
	return ret;
}

int part_reopen(struct draft *draft, struct part *part)
{
	return part_store(draft, part, (struct range){ 0, 0 }, NULL);
}

/* It waits for no other file's unsaved data. Instead it overdraws, by one part at most. */
int part_load(struct draft *draft, struct part *part, size_t len)
{
	struct buf *buf;
	int ret = 0;

	if (part->buf && part->buf->len >= len)
		return 0;
	while (!ret && memory_try_dirty(draft->cache, len, true, &buf)) {
		if (!upload_wait_one(&draft->upload)) {
			ret = memory_take_for_commit(draft->cache, len, &buf);
			break;
		}
	}
	return ret ? ret : part_move_to_extent(draft, part, buf);
}
