/*
 * Prefetching a small object. The data goes into a separate struct version, and its extents are
 * later moved to the file that needs them.
 */
#include "cache/object_prefetch.h"

#include <string.h>

#include "base/thread.h"
#include "fetch.h"
#include "file/state.h"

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

void object_prefetch_hand_over(struct version *pages, struct file *file)
{
	LOCK_GUARD(&file->state_lock);

	if (pages && file->content.base && file->content.base->object.size == pages->object.size &&
	    strcmp(file->content.base->object.etag, pages->object.etag) == 0 &&
	    version_move_extents(file->content.base, pages))
		file->content.base->unread = true;
	version_put(pages);
}

void object_prefetch_discard(struct version *pages)
{
	version_put(pages);
}
