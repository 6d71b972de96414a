/*
 * Prefetching a small object. The data goes into a separate struct version, and its extents are
 * later moved to the file that needs them.
 */
#include "cache/object_prefetch.h"

#include <string.h>

#include "base/thread.h"
#include "fetch.h"
#include "file/state.h"
#include "memory/budget.h"

#define WINDOW_MAX (32 * MIB)

uint64_t object_prefetch_window(const struct cache *cache)
{
	return MIN(cache->mem / 8, WINDOW_MAX);
}

/* Only a successful GET leaves metadata in the version. So no metadata means no data either. */
static void ended(struct work *work)
{
	struct object_prefetch *prefetch = container_of(work, struct object_prefetch, ended);

	if (version_take_meta(prefetch->pages, &prefetch->meta)) {
		prefetch->object.mtime = prefetch->pages->meta_time ?: prefetch->object.mtime;
	} else {
		version_put(prefetch->pages);
		prefetch->pages = NULL;
	}
	prefetch->done(prefetch);
}

bool object_prefetch_start(struct cache *cache, struct object_prefetch *prefetch)
{
	struct range all = { 0, prefetch->object.size };
	struct version *version = version_create(cache, prefetch->key);
	struct fetch *fetch = NULL;

	if (!version)
		return false;
	version->object = prefetch->object;
	if (!fetch_disk_is_behind(cache) && !fetch_is_on_disk(version, all))
		fetch_prepare(version, (struct fetch_plan){ all, 0, all.end, false }, &fetch);
	if (!fetch) {
		version_put(version);
		return false;
	}
	prefetch->pages = version;
	prefetch->ended.run = ended;
	fetch_on_completion(fetch, &prefetch->ended);
	fetch_start(fetch);
	return true;
}

/* Cache a copy of the object's bytes @data, in an extent that is no larger than they need. */
static int keep_copy(struct version *version, const char *data)
{
	struct cache *cache = version->cache;
	struct range all = { 0, version->object.size };
	struct buf *buf;

	if (!all.end)
		return 0;
	LOCK(&cache->lock);
	buf = memory_try_locked(cache, all.end);
	UNLOCK(&cache->lock);
	if (!buf)
		return -ENOMEM;
	memcpy(buf_pin(buf)->data, data, all.end);
	buf_unpin(buf);
	version_add_extent(version, all, buf);
	return 0;
}

static int get_newest(struct version *version, char *room, struct fields *meta)
{
	struct cache *cache = version->cache;
	struct store_req req = { .op = STORE_GET,
				 .key = version->key,
				 .route = STORE_ROUTE_HTTP,
				 .data = { .addr = room, .len = FILE_WHOLE_MAX },
				 .size = FILE_WHOLE_MAX,
				 .any_version = true };
	int ret;

	memory_transfer_begin(cache);
	ret = store_call(cache->store, &req);
	memory_transfer_end(cache);
	if (!ret) {
		version->object = req.reply.object;
		version_learn_id(version, req.reply.version);
		ret = keep_copy(version, room);
	}
	if (!ret)
		fields_move(meta, &req.reply.meta);
	store_req_fini(&req);
	return ret;
}

int object_fetch_newest(struct cache *cache, struct object_prefetch *prefetch)
{
	struct version *version = version_create(cache, prefetch->key);
	struct buf *room;
	int ret = version ? memory_take_pinned(cache, FILE_WHOLE_MAX, &room) : -ENOMEM;

	if (!ret) {
		ret = get_newest(version, room->data, &prefetch->meta);
		buf_unpin(room);
	}
	if (ret) {
		version_put(version);
		return ret;
	}
	prefetch->object = version->object;
	prefetch->pages = version;
	return 0;
}

void object_prefetch_hand_over(struct version *pages, struct file *file)
{
	LOCK_GUARD(&file->state_lock);
	struct version *base = file->content.base;

	if (pages && base && base->object.size == pages->object.size &&
	    strcmp(base->object.etag, pages->object.etag) == 0) {
		version_learn_id(base, pages->id);
		if (version_move_extents(base, pages))
			base->unread = true;
	}
	version_put(pages);
}

void object_prefetch_discard(struct version *pages)
{
	version_put(pages);
}
