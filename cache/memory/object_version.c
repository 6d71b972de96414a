#include "object_version.h"

#include <stdlib.h>
#include <string.h>

#include "base/thread.h"
#include "cached_extent.h"

struct version *version_create(struct cache *cache, const char *key)
{
	size_t key_size = strlen(key) + 1;
	struct version *version = calloc(1, sizeof(*version) + key_size);

	if (!version)
		return NULL;
	version->cache = cache;
	version->stamp = ++cache->versions;
	version->refs = 1;
	nosleep_mutex_init(&version->lock.mutex);
	memcpy(version->key, key, key_size);
	return version;
}

struct version *version_get(struct version *version)
{
	version->refs++;
	return version;
}

/* Eviction may still find the version through its extents, until they have been dropped. */
void version_put(struct version *version)
{
	if (!version || --version->refs)
		return;
	version_drop_extents(version, (struct range){ 0, UINT64_MAX });
	ASSUME_LOCKED(&version->lock);
	fields_free(&version->meta);
	free(version->ancestry);
	free(version->cached_as);
	pthread_mutex_destroy(&version->lock.mutex);
	free(version->id);
	free(version);
}

void version_learn_id(struct version *version, const char *id)
{
	char *none = NULL, *copy;

	if (!id || !*id || version->id)
		return;
	copy = strdup(id);
	if (!atomic_compare_exchange_strong(&version->id, &none, copy))
		free(copy);
}

uint64_t version_cached_prefix(struct version *version)
{
	LOCK_GUARD(&version->lock);
	struct cached_extent *extent;
	uint64_t end = 0;

	while ((extent = cached_extent_find_locked(version, (struct range){ end, end + 1 })) &&
	       extent->buf)
		end = extent->range.end;
	return end;
}

bool version_cached_run(struct version *version, struct range range, uint64_t *end)
{
	LOCK_GUARD(&version->lock);
	struct cached_extent *extent = cached_extent_first_locked(version, range);

	if (!extent || extent->range.start > range.start) {
		*end = extent ? extent->range.start : range.end;
		return false;
	}
	do
		*end = MIN(extent->range.end, range.end);
	while (*end < range.end &&
	       (extent = cached_extent_find_locked(version, (struct range){ *end, *end + 1 })));
	return true;
}

void version_add_extent(struct version *version, struct range range, struct buf *buf)
{
	LOCK_GUARD(&version->cache->lock);
	struct cached_extent *extent;

	LOCK(&version->lock);
	extent = cached_extent_add_locked(version, range, 0);
	if (extent)
		cached_extent_complete_locked(extent, buf, (struct range){ 0 });
	else
		buf_put(buf);
	UNLOCK(&version->lock);
	event_signal(&version->cache->changed);
}

struct buf *version_pin_extent(struct version *version, struct range range)
{
	LOCK_GUARD(&version->lock);
	struct cached_extent *extent = cached_extent_find_locked(version, range);

	return extent ? buf_pin(extent->buf) : NULL;
}

/* Return: the first extent in *@rest that has its data, or NULL. *@rest is moved past it. */
static struct cached_extent *next_complete_locked(struct version *version, struct range *rest)
	REQUIRES(version_lock)
{
	for (struct cached_extent *extent; (extent = cached_extent_first_locked(version, *rest));) {
		rest->start = MIN(extent->range.end, rest->end);
		if (extent->buf)
			return extent;
	}
	return NULL;
}

static struct cached_extent *detach_next_locked(struct version *version, struct range *rest)
	REQUIRES(cache_lock)
{
	LOCK_GUARD(&version->lock);
	struct cached_extent *extent = next_complete_locked(version, rest);

	if (extent)
		cached_extent_detach_locked(extent);
	return extent;
}

bool version_move_extents(struct version *to, struct version *version)
{
	LOCK_GUARD(&version->cache->lock);
	struct range rest = { 0, UINT64_MAX };
	bool any = false;

	for (struct cached_extent *extent; (extent = detach_next_locked(version, &rest));) {
		LOCK(&to->lock);
		any |= cached_extent_attach_locked(extent, to);
		UNLOCK(&to->lock);
	}
	return any;
}

/* Drop the cached bytes from @start on. An extent that begins before that is cut short. */
static void drop_from(struct version *version, uint64_t start)
{
	struct range rest = { start, UINT64_MAX };
	LOCK_GUARD(&version->cache->lock);

	LOCK(&version->lock);
	for (struct cached_extent *extent; (extent = next_complete_locked(version, &rest));) {
		if (extent->range.start < start)
			cached_extent_trim_locked(extent, start);
		else
			cached_extent_drop_locked(extent);
	}
	UNLOCK(&version->lock);
}

void version_inherit(struct version *version, struct version *earlier, uint64_t alignment)
{
	version_move_extents(version, earlier);
	if (version->object.size > earlier->object.size)
		drop_from(version, align_down(earlier->object.size, alignment));
	version->cached_as = malloc(sizeof(*version->cached_as));
	if (version->cached_as)
		*version->cached_as = *(earlier->cached_as ?: &earlier->object);
}

bool version_take_meta(struct version *version, struct fields *out)
{
	LOCK_GUARD(&version->lock);
	bool had_meta = version->has_meta;

	fields_move(out, &version->meta);
	version->has_meta = false;
	return had_meta;
}

void version_drop_extents(struct version *version, struct range range)
{
	LOCK_GUARD(&version->cache->lock);

	LOCK(&version->lock);
	for (struct cached_extent *extent; (extent = next_complete_locked(version, &range));)
		cached_extent_drop_locked(extent);
	UNLOCK(&version->lock);
}

uint64_t version_drop_inside(struct version *version, struct range range)
{
	LOCK_GUARD(&version->cache->lock);
	struct range rest = range;

	LOCK(&version->lock);
	for (struct cached_extent *extent; (extent = next_complete_locked(version, &rest));) {
		if (extent->range.start < range.start)
			continue;
		if (extent->range.end <= range.end)
			cached_extent_drop_locked(extent);
		else
			range.end = extent->range.start;
	}
	UNLOCK(&version->lock);
	return range.end;
}
