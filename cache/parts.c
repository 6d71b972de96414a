/* The extents that hold a draft's parts: getting them, growing them, and taking them back. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "draft.h"

/* How long a writer waits for room while no upload is running, and nobody frees any. */
#define IDLE_WAIT_MAX (5 * SEC)

struct part *draft_settled_part(struct draft *draft, unsigned index)
{
	struct part *part = index < draft->slots ? draft->parts[index] : NULL;

	if (part)
		upload_settle(&draft->upload, part);
	return part;
}

static struct part *add_part(struct draft *draft, unsigned index)
{
	if (index >= draft->slots) {
		unsigned slots = MAX(index + 1, 2 * draft->slots);
		struct part **parts = reallocarray(draft->parts, slots, sizeof(struct part *));

		if (!parts)
			return NULL;
		memset(parts + draft->slots, 0, (slots - draft->slots) * sizeof(struct part *));
		draft->parts = parts;
		draft->slots = slots;
	}
	draft->parts[index] = calloc(1, sizeof(struct part));
	if (draft->parts[index])
		draft->parts[index]->index = index;
	return draft->parts[index];
}

static void free_extent(struct draft *draft, struct part *part)
{
	if (part->buf) {
		size_t len = part->buf->len;

		buf_put(part->buf);
		part->buf = NULL;
		memory_release_dirty(draft->cache, len);
	}
}

void draft_free_parts(struct draft *draft, unsigned from_index)
{
	for (unsigned i = from_index; i < draft->slots; i++) {
		struct part *part = draft_settled_part(draft, i);

		if (!part)
			continue;
		free_extent(draft, part);
		free(part);
		draft->parts[i] = NULL;
	}
}

/* A full part may have stayed open, for the reasons in draft.c. Send one, but never @spared. */
static int send_idle_part(struct draft *draft, const struct part *spared)
{
	for (unsigned i = draft->slots; i-- > 0 && !draft->detached;) {
		struct part *part = draft_settled_part(draft, i);
		struct range range;

		if (!part || part == spared || part->state != PART_OPEN)
			continue;
		range = grid_part(draft->cache->grid, i);
		if (ranges_cover(&draft->dirty, range))
			return upload_send(&draft->upload, part, range);
	}
	return 0;
}

/* Just @len bytes if it can, or else the whole part. */
static int try_extent(struct draft *draft, const struct part *part, size_t len, struct buf **out)
{
	size_t whole = range_len(grid_part(draft->cache->grid, part->index));

	if (pool_extent_size(len) < whole && memory_try_dirty(draft->cache, len, false, out) == 0)
		return 0;
	return memory_try_dirty(draft->cache, whole, true, out);
}

static uint64_t held_by(struct draft *draft)
{
	uint64_t held = 0;

	for (unsigned i = 0; i < draft->slots; i++) {
		const struct part *part = draft_settled_part(draft, i);

		held += part && part->buf ? part->buf->len : 0;
	}
	return held;
}

/* How long it is worth waiting, after the last sign of progress, given why there was no room. */
static int64_t patience(struct draft *draft, int shortage)
{
	struct cache *cache = draft->cache;

	if (cache->draining || (shortage == -ENOSPC && cache->fetches))
		return cache->timeout;
	if (shortage == -EDQUOT && held_by(draft) == cache->dirty_held)
		return 0;
	return MIN(cache->timeout, IDLE_WAIT_MAX);
}

static int take_for_write(struct draft *draft, const struct part *part, size_t len,
			  struct buf **out)
{
	struct cache *cache = draft->cache;
	uint64_t releases = cache->dirty_releases;
	int64_t idle_since = clock_now(), wait;

	for (;;) {
		uint64_t seen = event_count(&cache->changed);
		int shortage = try_extent(draft, part, len, out), ret;

		if (!shortage)
			return 0;
		ret = upload_error(&draft->upload);
		if (!ret && !upload_is_busy(&draft->upload))
			ret = send_idle_part(draft, part);
		if (ret)
			return ret;
		wait = patience(draft, shortage);
		if (cache->draining || cache->dirty_releases != releases)
			idle_since = clock_now();
		else if (clock_now() >= idle_since + wait)
			break;
		releases = cache->dirty_releases;
		event_wait(&cache->changed, seen, idle_since + wait);
	}
	log_error(
		"\"%s\": the pool is full of unsaved data that cannot be uploaded yet; raise mem=",
		draft->upload.next->key);
	return -ENOSPC;
}

/* A commit frees memory, so it waits for no other file's. It overdraws by one part at most. */
static int take_for_commit(struct draft *draft, const struct part *part, size_t len,
			   struct buf **out)
{
	while (try_extent(draft, part, len, out))
		if (!upload_wait_one(&draft->upload))
			return memory_take_for_commit(draft->cache, len, out);
	return 0;
}

static void copy_extent(struct buf *to, size_t offset, struct buf *from, size_t len)
{
	memcpy(buf_pin(to)->data + offset, buf_pin(from)->data, len);
	buf_unpin(from);
	buf_unpin(to);
}

static int grow(struct draft *draft, struct part *part, size_t len, enum part_purpose purpose)
{
	struct buf *buf;
	int ret = purpose == PART_FOR_COMMIT ? take_for_commit(draft, part, len, &buf)
					     : take_for_write(draft, part, len, &buf);

	if (ret)
		return ret;
	if (part->buf)
		copy_extent(buf, 0, part->buf, part->buf->len);
	free_extent(draft, part);
	part->buf = buf;
	return 0;
}

/* Into a new extent, as a late token may still be reading the one that was sent. */
static int reopen(struct draft *draft, struct part *part, enum part_purpose purpose)
{
	struct range range = grid_part(draft->cache->grid, part->index);
	struct buf *sent = version_peek(draft->upload.next, range);
	int ret = sent ? grow(draft, part, range_len(range), purpose) : DRAFT_DROPPED;

	if (!ret) {
		copy_extent(part->buf, 0, sent, range_len(range));
		version_forget(draft->upload.next, range);
		part->state = PART_OPEN;
	}
	buf_unpin(sent);
	return ret;
}

int draft_open_part(struct draft *draft, unsigned index, size_t len, enum part_purpose purpose,
		    struct part **out)
{
	struct part *part = draft_settled_part(draft, index);

	if (!part)
		part = add_part(draft, index);
	if (!part)
		return -ENOMEM;
	*out = part;
	if (part->state == PART_SENT)
		return reopen(draft, part, purpose);
	return part->buf && part->buf->len >= len ? 0 : grow(draft, part, len, purpose);
}

int draft_merge_parts(struct draft *draft)
{
	struct part *first = draft_settled_part(draft, 0);
	struct buf *buf;

	if (!first)
		first = add_part(draft, 0);
	if (!first || memory_try_for_commit(draft->cache, draft->size, &buf))
		return -ENOMEM;
	for (unsigned i = 0; i < draft->slots; i++) {
		struct part *part = draft->parts[i];
		struct range range = grid_part(draft->cache->grid, i);

		if (!part || !part->buf)
			continue;
		range.end = MIN(range.end, draft->size);
		if (range.start < range.end)
			copy_extent(buf, range.start, part->buf,
				    MIN(part->buf->len, range_len(range)));
		free_extent(draft, part);
	}
	first->buf = buf;
	return 0;
}
