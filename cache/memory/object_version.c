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
	ASSUME_LOCKED(&cache->lock); /* no other thread can see the version yet */
	version->cache = cache;
	version->refs = 1;
	pthread_cond_init(&version->extent_completed, NULL);
	memcpy(version->key, key, key_size);
	return version;
}

struct version *version_get(struct version *version)
{
	LOCK_GUARD(&version->cache->lock);

	version->refs++;
	return version;
}

static void drop_extents_locked(struct version *version, struct range range) REQUIRES(cache_lock)
{
	for (struct cached_extent *extent; (extent = cached_extent_find_locked(version, range));)
		cached_extent_drop_locked(extent);
}

void version_put_locked(struct version *version)
{
	if (--version->refs)
		return;
	drop_extents_locked(version, (struct range){ 0, UINT64_MAX });
	fields_free(&version->meta);
	pthread_cond_destroy(&version->extent_completed);
	free(version);
}

void version_put(struct version *version)
{
	if (version) {
		LOCK_GUARD(&version->cache->lock);
		version_put_locked(version);
	}
}

void version_add_extent(struct version *version, struct range range, struct buf *buf)
{
	LOCK_GUARD(&version->cache->lock);
	struct cached_extent *extent = cached_extent_add_locked(version, range, buf);

	if (extent) {
		cached_extent_complete_locked(extent, 0);
		cached_extent_release_locked(extent);
	}
}

struct buf *version_pin_extent(struct version *version, struct range range)
{
	LOCK_GUARD(&version->cache->lock);
	struct cached_extent *extent = cached_extent_find_locked(version, range);

	return extent ? buf_pin(extent->buf) : NULL;
}

bool version_move_extents(struct version *to, struct version *version)
{
	LOCK_GUARD(&version->cache->lock);
	struct range rest = { 0, UINT64_MAX };
	bool any = false;

	for (struct cached_extent *extent; (extent = cached_extent_first_locked(version, rest));) {
		rest.start = extent->range.end;
		if (!extent->users)
			any |= cached_extent_transfer_locked(extent, to);
	}
	return any;
}

bool version_take_meta(struct version *version, struct fields *out)
{
	LOCK_GUARD(&version->cache->lock);
	bool had_meta = version->has_meta;

	fields_move(out, &version->meta);
	version->has_meta = false;
	return had_meta;
}

void version_drop_extents(struct version *version, struct range range)
{
	LOCK_GUARD(&version->cache->lock);

	drop_extents_locked(version, range);
}
