#include "cached_extent.h"

#include <search.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"

#define USE_PAGE (4 * KIB)

/*
 * Compare two ranges for tsearch(3). Ranges that overlap count as equal, so a search finds any
 * extent that overlaps its key.
 */
static int by_position(const void *left, const void *right)
{
	const struct range *a = left, *b = right;

	return (a->start >= b->end) - (a->end <= b->start);
}

struct cached_extent *cached_extent_find_locked(struct version *version, struct range range)
{
	struct range **found = tfind(&range, &version->extents, by_position);

	return found ? container_of(*found, struct cached_extent, range) : NULL;
}

struct cached_extent *cached_extent_first_locked(struct version *version, struct range range)
{
	struct cached_extent *first = NULL, *extent;

	for (; range_len(range) && (extent = cached_extent_find_locked(version, range));
	     first = extent)
		range.end = MAX(extent->range.start, range.start);
	return first;
}

/*
 * Mark the pages whose last byte is in @range as used. So a look at a file's first byte, as for its
 * metadata, marks nothing. Return: how many bytes that takes from @extent->never_read.
 */
static uint64_t mark_used(struct cached_extent *extent, struct range range) REQUIRES(version_lock)
{
	uint64_t size = range_len(extent->range), end = range.end - extent->range.start;
	uint64_t end_page = end == size ? howmany(size, USE_PAGE) : end / USE_PAGE, marked = 0;

	if (!extent->never_read || !range_len(range))
		return 0;
	for (uint64_t page = (range.start - extent->range.start) / USE_PAGE; page < end_page;
	     page++) {
		if (isclr(extent->used_pages, page))
			marked += MIN(USE_PAGE, size - page * USE_PAGE);
		setbit(extent->used_pages, page);
	}
	extent->never_read -= marked;
	return marked;
}

/* Start to count the extent's unread bytes in the cache's total, as its data has arrived. */
static void count_unread(struct cached_extent *extent, struct range fetched) REQUIRES(version_lock)
{
	if (!range_len(fetched)) {
		extent->never_read = 0;
		return;
	}
	mark_used(extent, (struct range){ extent->range.start, fetched.start });
	mark_used(extent, (struct range){ fetched.end, extent->range.end });
	extent->version->cache->unread_bytes += extent->never_read;
}

void cached_extent_touch_locked(struct cached_extent *extent, struct range range)
{
	uint64_t first_read = mark_used(extent, range);

	if (first_read && extent->buf)
		extent->version->cache->unread_bytes -= first_read;
	if (extent->unread)
		extent->unread -= MIN(extent->unread, range_len(range));
	else
		extent->referenced = true;
}

struct cached_extent *cached_extent_add_locked(struct version *version, struct range range,
					       uint64_t unread)
{
	size_t bitmap_size = howmany(range_len(range), USE_PAGE * NBBY);
	struct cached_extent *extent = malloc(sizeof(*extent) + bitmap_size);

	if (extent) {
		*extent = (struct cached_extent){ version, range, .unread = unread,
						  .never_read = range_len(range) };
		memset(extent->used_pages, 0, bitmap_size);
		if (tsearch(&extent->range, &version->extents, by_position))
			return extent;
	}
	free(extent);
	return NULL;
}

void cached_extent_detach_locked(struct cached_extent *extent)
{
	tdelete(&extent->range, &extent->version->extents, by_position);
}

struct extent_waiter *cached_extent_complete_locked(struct cached_extent *extent, struct buf *buf,
						    struct range fetched)
{
	struct extent_waiter *waiters = extent->waiters;

	if (buf) {
		buf->evictable = true;
		extent->buf = buf;
		extent->waiters = NULL;
		extent->arrived = clock_now();
		count_unread(extent, fetched);
		DL_APPEND(extent->version->cache->evictable, extent);
	} else {
		cached_extent_detach_locked(extent);
		free(extent);
	}
	return waiters;
}

static void free_detached(struct cached_extent *extent) REQUIRES(cache_lock) REQUIRES(version_lock)
{
	struct cache *cache = extent->version->cache;

	cache->unread_bytes -= extent->never_read;
	cache->unread_dropped_bytes += extent->never_read;
	DL_DELETE(cache->evictable, extent);
	extent->buf->evictable = false; /* a reader may still have it pinned */
	buf_put(extent->buf);
	free(extent);
}

bool cached_extent_attach_locked(struct cached_extent *extent, struct version *version)
{
	extent->version = version;
	if (!cached_extent_find_locked(version, extent->range) &&
	    tsearch(&extent->range, &version->extents, by_position))
		return true;
	free_detached(extent);
	return false;
}

void cached_extent_drop_locked(struct cached_extent *extent)
{
	cached_extent_detach_locked(extent);
	free_detached(extent);
}

void cached_extent_trim_locked(struct cached_extent *extent, uint64_t end)
{
	struct cache *cache = extent->version->cache;
	uint64_t never_read = mark_used(extent, (struct range){ end, extent->range.end });

	cache->unread_bytes -= never_read;
	cache->unread_dropped_bytes += never_read;
	extent->unread -= MIN(extent->unread, extent->range.end - end);
	extent->range.end = end;
}
