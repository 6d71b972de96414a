#include "cached_extent.h"

#include <search.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"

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

void cached_extent_touch_locked(struct cached_extent *extent, uint64_t len)
{
	if (extent->unread)
		extent->unread -= MIN(extent->unread, len);
	else
		extent->referenced = true;
}

struct cached_extent *cached_extent_add_locked(struct version *version, struct range range,
					       uint64_t unread)
{
	struct cached_extent *extent = malloc(sizeof(*extent));

	if (extent) {
		*extent = (struct cached_extent){ version, range, .unread = unread };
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

struct extent_waiter *cached_extent_complete_locked(struct cached_extent *extent, struct buf *buf)
{
	struct extent_waiter *waiters = extent->waiters;

	if (buf) {
		buf->evictable = true;
		extent->buf = buf;
		extent->waiters = NULL;
		extent->arrived = clock_now();
		DL_APPEND(extent->version->cache->evictable, extent);
	} else {
		cached_extent_detach_locked(extent);
		free(extent);
	}
	return waiters;
}

static void free_detached(struct cached_extent *extent) REQUIRES(cache_lock) REQUIRES(version_lock)
{
	DL_DELETE(extent->version->cache->evictable, extent);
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
