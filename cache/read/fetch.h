/*
 * fetch.h: getting a version's bytes into extents, from the disk cache or else from the store.
 * What comes from the store goes on to the disk cache.
 */
#pragma once

#include "memory/cached_extent.h"
#include "memory/object_version.h"

struct fetch;

/* What the ranges of all these must start at a multiple of, and end at if not with the object. */
uint64_t fetch_alignment(const struct cache *cache);

/*
 * Make a span of @range, which starts in a hole, or of as much as lies before the next span, and
 * add its fetch to @queue. Return: NULL if that would take waiting for memory.
 */
struct cached_extent *fetch_prepare_locked(struct version *version, struct range range,
					   struct fetch **queue);
void fetch_on_completion(struct fetch *fetch,
			 struct work *on_completion); /* is run once its span has settled */
void fetch_start(struct fetch *queue);		      /* without the lock */

/* Whether the disk cache has all of @range, going by the names of its blocks alone. */
bool fetch_is_on_disk(struct version *version, struct range range);

/* Whether the disk is too far behind for more to be read ahead. */
bool fetch_disk_is_behind(const struct cache *cache);

/*
 * Wait for an extent that no span has, and for @range to be in it. *@out is pinned.
 * If @must_keep, it is an error that the disk cache cannot have it.
 */
int fetch_unshared(struct version *version, struct range range, bool must_keep, struct buf **out);

/* The last resort: any range, by HTTP, into any memory. */
int fetch_by_http(struct version *version, struct range range, char *out);
