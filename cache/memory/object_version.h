/*
 * object_version.h: one immutable version of an object, and the clean data that is cached of it.
 *
 * A version that is still being uploaded has no ETag yet. Its cached data is the parts that have
 * been uploaded, and if one of those is evicted, it cannot be fetched again before the commit.
 *
 * Ownership: reference counted.
 * Threading: any thread.
 * Blocking:  none of these functions sleeps.
 */
#pragma once

#include "version_state.h"

struct version *version_create(struct cache *cache, const char *key); /* NULL if out of memory */
struct version *version_get(struct version *version);
void version_put(struct version *version); /* accepts NULL */

/* Record the version ID that a reply about @version has given. @id may be NULL or empty. */
void version_learn_id(struct version *version, const char *id);

/* Whether a GET of this version is sure to fail. */
static inline bool version_is_lost(const struct version *version)
{
	return version->gone && !version->id;
}

/* Return: how many bytes at the start of the object have arrived in the pool. */
uint64_t version_cached_prefix(struct version *version);

/*
 * Return: whether the first byte of @range is in the pool, or on its way there. *@end is set to
 * where that stops being so, or to the end of @range. This takes no mount-wide lock, and the answer
 * may be out of date at once.
 */
bool version_cached_run(struct version *version, struct range range, uint64_t *end);

/*
 * Cache @buf as the data of @range, no part of which may be cached already. The version takes
 * ownership of @buf.
 */
void version_add_extent(struct version *version, struct range range, struct buf *buf);

/*
 * Return: the buffer that version_add_extent() cached for @range, pinned; or NULL if it has been
 * evicted.
 */
struct buf *version_pin_extent(struct version *version, struct range range);

/*
 * Move the cached extents of @version to @to, which must have the same contents. Extents that are
 * being fetched stay behind. Return: whether @to gained any.
 */
bool version_move_extents(struct version *to, struct version *version);

/*
 * @version begins with all the bytes of @earlier, and nobody reads it yet. Give it what is cached
 * of those, up to a multiple of @alignment if it is longer.
 */
void version_inherit(struct version *version, struct version *earlier, uint64_t alignment);

/* Drop the cached extents that overlap @range, except for those that are being fetched. */
void version_drop_extents(struct version *version, struct range range);

/*
 * The same, for only those that lie wholly inside @range. Return: where a later call should start,
 * which is before the end of @range if an extent was kept for reaching past it.
 */
uint64_t version_drop_inside(struct version *version, struct range range);

/* Move the metadata that came with a GET to @out. Return: whether there was any. */
bool version_take_meta(struct version *version, struct fields *out);
