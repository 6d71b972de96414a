#include "cached_extent.h"

#include <search.h>
#include <stdlib.h>

#include "base/hash.h"
#include "object_version.h"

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

struct cached_extent *cached_extent_add_locked(struct version *version, struct range range,
					       struct buf *buf)
{
	struct cached_extent *extent = malloc(sizeof(*extent));

	if (extent) {
		*extent = (struct cached_extent){ version, range, buf, .state = -EINPROGRESS,
						  .users = 1 };
		if (tsearch(&extent->range, &version->extents, by_position))
			return extent;
	}
	free(extent);
	buf_put(buf);
	return NULL;
}

static void unindex(struct cached_extent *extent) REQUIRES(cache_lock)
{
	tdelete(&extent->range, &extent->version->extents, by_position);
	buf_put(extent->buf);
	extent->buf = NULL;
}

void cached_extent_complete_locked(struct cached_extent *extent, int result)
{
	extent->state = result;
	if (result)
		unindex(extent);
	pthread_cond_broadcast(&extent->version->extent_completed);
}

void cached_extent_hold_locked(struct cached_extent *extent)
{
	if (extent->users++ == 0)
		DL_DELETE(extent->version->cache->lru, extent);
}

void cached_extent_release_locked(struct cached_extent *extent)
{
	struct cache *cache = extent->version->cache;

	if (--extent->users)
		return;
	if (extent->state) {
		free(extent);
		return;
	}
	DL_APPEND(cache->lru, extent);
	event_signal(&cache->changed);
}

bool cached_extent_transfer_locked(struct cached_extent *extent, struct version *to)
{
	if (cached_extent_find_locked(to, extent->range) ||
	    !tsearch(&extent->range, &to->extents, by_position)) {
		cached_extent_drop_locked(extent);
		return false;
	}
	tdelete(&extent->range, &extent->version->extents, by_position);
	extent->version = to;
	return true;
}

void cached_extent_drop_locked(struct cached_extent *extent)
{
	DL_DELETE(extent->version->cache->lru, extent);
	unindex(extent);
	free(extent);
}
