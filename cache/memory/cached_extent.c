#include "cached_extent.h"

#include <search.h>
#include <stdlib.h>

#include "base/hash.h"
#include "object_version.h"

/* Ranges that overlap count as equal. */
static int by_position(const void *left, const void *right)
{
	const struct range *a = left, *b = right;

	return (a->start >= b->end) - (a->end <= b->start);
}

struct span *span_find_locked(struct version *version, struct range range)
{
	struct range **found = tfind(&range, &version->spans, by_position);

	return found ? container_of(*found, struct span, range) : NULL;
}

struct span *span_first_locked(struct version *version, struct range range)
{
	struct span *first = NULL, *span;

	for (; range_len(range) && (span = span_find_locked(version, range)); first = span)
		range.end = MAX(span->range.start, range.start);
	return first;
}

struct span *span_add_locked(struct version *version, struct range range, struct buf *buf)
{
	struct span *span = malloc(sizeof(*span));

	if (span) {
		*span = (struct span){ version, range, buf, .state = -EINPROGRESS, .users = 1 };
		if (tsearch(&span->range, &version->spans, by_position))
			return span;
	}
	free(span);
	buf_put(buf);
	return NULL;
}

static void unindex(struct span *span)
{
	tdelete(&span->range, &span->version->spans, by_position);
	buf_put(span->buf);
	span->buf = NULL;
}

void span_settle_locked(struct span *span, int result)
{
	span->state = result;
	if (result)
		unindex(span);
	pthread_cond_broadcast(&span->version->settled);
}

void span_hold_locked(struct span *span)
{
	if (span->users++ == 0)
		DL_DELETE(span->version->cache->lru, span);
}

void span_release_locked(struct span *span)
{
	struct cache *cache = span->version->cache;

	if (--span->users)
		return;
	if (span->state) {
		free(span);
		return;
	}
	DL_APPEND(cache->lru, span);
	event_signal(&cache->changed);
}

bool span_bequeath_locked(struct span *span, struct version *heir)
{
	if (span_find_locked(heir, span->range) ||
	    !tsearch(&span->range, &heir->spans, by_position)) {
		span_drop_locked(span);
		return false;
	}
	tdelete(&span->range, &span->version->spans, by_position);
	span->version = heir;
	return true;
}

void span_drop_locked(struct span *span)
{
	DL_DELETE(span->version->cache->lru, span);
	unindex(span);
	free(span);
}
