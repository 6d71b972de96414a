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
	version->refs = 1;
	pthread_cond_init(&version->settled, NULL);
	memcpy(version->key, key, key_size);
	return version;
}

struct version *version_get(struct version *version)
{
	LOCK_GUARD(&version->cache->lock);

	version->refs++;
	return version;
}

static void forget_locked(struct version *version, struct range range)
{
	for (struct span *span; (span = span_find_locked(version, range));)
		span_drop_locked(span);
}

void version_put_locked(struct version *version)
{
	if (--version->refs)
		return;
	forget_locked(version, (struct range){ 0, UINT64_MAX });
	fields_free(&version->meta);
	pthread_cond_destroy(&version->settled);
	free(version);
}

void version_put(struct version *version)
{
	if (version) {
		LOCK_GUARD(&version->cache->lock);
		version_put_locked(version);
	}
}

void version_adopt(struct version *version, struct range range, struct buf *buf)
{
	LOCK_GUARD(&version->cache->lock);
	struct span *span = span_add_locked(version, range, buf);

	if (span) {
		span_settle_locked(span, 0);
		span_release_locked(span);
	}
}

struct buf *version_peek(struct version *version, struct range range)
{
	LOCK_GUARD(&version->cache->lock);
	struct span *span = span_find_locked(version, range);

	return span ? buf_pin(span->buf) : NULL;
}

bool version_inherit(struct version *heir, struct version *version)
{
	LOCK_GUARD(&version->cache->lock);
	struct range rest = { 0, UINT64_MAX };
	bool any = false;

	for (struct span *span; (span = span_first_locked(version, rest));) {
		rest.start = span->range.end;
		if (!span->users)
			any |= span_bequeath_locked(span, heir);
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

void version_forget(struct version *version, struct range range)
{
	LOCK_GUARD(&version->cache->lock);

	forget_locked(version, range);
}
