#include "cache/preload.h"

#include <string.h>

#include "base/thread.h"
#include "fetch.h"
#include "turn.h"

#define WINDOW_MAX (32 * MIB)

uint64_t preload_window(const struct cache *cache)
{
	return MIN(cache->mem / 8, WINDOW_MAX);
}

static void ended(struct work *work)
{
	struct preload *preload = container_of(work, struct preload, ended);

	if (version_take_meta(preload->pages, &preload->meta)) {
		preload->object.mtime = preload->pages->meta_time ?: preload->object.mtime;
	} else {
		version_put(preload->pages);
		preload->pages = NULL;
	}
	preload->done(preload);
}

static struct fetch *prepare(struct version *version, struct range all)
{
	struct fetch *fetch = NULL;
	LOCK_GUARD(&version->cache->lock);

	fetch_prepare_locked(version, all, &fetch);
	return fetch;
}

bool preload_start(struct cache *cache, struct preload *preload)
{
	struct range all = { 0, preload->object.size };
	struct version *version = version_create(cache, preload->key);
	struct fetch *fetch = NULL;

	if (!version)
		return false;
	version->object = preload->object;
	if (!fetch_is_backed_up(cache) && !fetch_is_shelved(version, all))
		fetch = prepare(version, all);
	if (!fetch) {
		version_put(version);
		return false;
	}
	preload->pages = version;
	preload->ended.run = ended;
	fetch_then(fetch, &preload->ended);
	fetch_start(fetch);
	return true;
}

void preload_hand_over(struct version *pages, struct file *file)
{
	LOCK_GUARD(&file->lock);

	if (pages && file->base && file->base->object.size == pages->object.size &&
	    strcmp(file->base->object.etag, pages->object.etag) == 0 &&
	    version_inherit(file->base, pages))
		file->base->unread = true;
	version_put(pages);
}

void preload_discard(struct version *pages)
{
	version_put(pages);
}
