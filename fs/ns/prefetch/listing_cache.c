#include "listing_cache.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/thread.h"
#include "list_prefetch.h"

void listing_cache_init(struct listing_cache *listings, struct store *store, struct cache *cache,
			int64_t ttl, size_t size_max, bool with_meta)
{
	*listings = (struct listing_cache){ .store = store,
					    .cache = cache,
					    .ttl = ttl,
					    .size_max = size_max,
					    .with_meta = with_meta };
	nosleep_mutex_init(&listings->lock.mutex);
	pthread_cond_init(&listings->idle, NULL);
	pthread_cond_init(&listings->list_answered, NULL);
}

void listing_cache_fini(struct listing_cache *listings)
{
	LOCK(&listings->lock);
	while (listings->in_flight)
		pthread_cond_wait(&listings->idle, &listings->lock.mutex);
	UNLOCK(&listings->lock);
	pthread_cond_destroy(&listings->list_answered);
	pthread_cond_destroy(&listings->idle);
	pthread_mutex_destroy(&listings->lock.mutex);
}

size_t listing_cache_size(struct listing_cache *listings)
{
	LOCK_GUARD(&listings->lock);

	return listings->size;
}

void listing_add(struct listing_cache *listings, struct dir_listing *listing,
		 struct listing_page *page)
{
	LOCK_GUARD(&listings->lock);

	page->refs++;
	page->speculative = false;
	page_add_locked(listings, listing, page);
}

void listing_put_page(struct listing_cache *listings, struct listing_page *page)
{
	LOCK_GUARD(&listings->lock);

	if (page)
		page_put_locked(page);
}

void listing_add_empty(struct listing_cache *listings, struct dir_listing *listing,
		       const char *dir_key, int64_t asked_at)
{
	struct listing_page *page = page_create(dir_key, NULL, &(struct store_page){ 0 }, asked_at);
	LOCK_GUARD(&listings->lock);

	if (page) {
		page->speculative = page->short_lived = true;
		page_add_locked(listings, listing, page);
	}
}

void listing_clear(struct listing_cache *listings, struct dir_listing *listing)
{
	LOCK_GUARD(&listings->lock);
	struct listing_page *page, *following;

	DL_FOREACH_SAFE(listing->pages, page, following)
		page_drop_locked(listings, listing, page);
	list_prefetch_cancel_locked(listing);
}

bool listing_find(struct listing_cache *listings, struct dir_listing *listing, const char *name,
		  struct listed_name *out)
{
	/*
	 * A name can have three keys. The first that exists decides what it is, so a directory
	 * hides a file of the same name.
	 */
	static const char *const suffixes[] = { "/", FOLDER_SUFFIX, "" };
	LOCK_GUARD(&listings->lock);
	int64_t now = clock_now();

	lookup_pattern_note_lookup(&listing->lookups, now);
	*out = (struct listed_name){ .kind = NAME_ABSENT, .asked_at = INT64_MAX };
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		char entry[NAME_MAX + sizeof(FOLDER_SUFFIX)];
		struct entry_ref ref;
		bool found, empty;

		snprintf(entry, sizeof(entry), "%s%s", name, suffixes[i]);
		ref = page_find_locked(listings, listing, entry, &found);
		empty = found && !entry_at(ref)->object.size;
		/* Once the name is known to be a directory, only its other keys are of interest. */
		if (out->kind) {
			out->has_bare_key = empty && !*suffixes[i];
			out->has_one_key &=
				ref.page && !found && ref.page->asked_at >= out->asked_at;
			continue;
		}
		if (!ref.page)
			return false;
		out->speculative |= ref.page->speculative;
		out->from_index |= ref.page->from_index;
		out->asked_at = MIN(out->asked_at, ref.page->asked_at);
		if (found && !*suffixes[i]) {
			out->kind = NAME_FILE;
			out->object = entry_at(ref)->object;
		} else if (empty) {
			out->kind = NAME_DIR;
			out->has_one_key = !i;
		}
	}
	/*
	 * A prefetched page is trusted to show that a name is absent only while the page is recent.
	 * Otherwise, with a long ttl, the page would hide a file that another client has made.
	 */
	return out->kind || !out->speculative || now - out->asked_at < LISTING_RECENT;
}

static bool head_from_entry(struct entry_ref ref, struct head_result *out)
{
	*out = (struct head_result){ .asked_at = ref.page->asked_at,
				     .object = entry_at(ref)->object,
				     .listed = true };
	return entry_get_meta(ref, &out->meta);
}

bool listing_head_file(struct listing_cache *listings, struct dir_listing *listing,
		       const char *name, struct head_result *out)
{
	LOCK_GUARD(&listings->lock);
	bool found;
	struct entry_ref ref = page_find_locked(listings, listing, name, &found);

	return found && *entry_at(ref)->object.etag && head_from_entry(ref, out);
}

/* The marker's name is empty, so it sorts before all others. */
bool listing_head_marker(struct listing_page *first, struct head_result *out)
{
	if (first->count && !*first->entries[0].name)
		return head_from_entry((struct entry_ref){ first, 0 }, out);
	*out = (struct head_result){ .result = -ENOENT, .asked_at = first->asked_at };
	return true;
}

struct listing_page *listing_get_first(struct listing_cache *listings, struct dir_listing *listing)
{
	LOCK_GUARD(&listings->lock);
	struct listing_page *page = page_find_first_locked(listing);

	if (page)
		page->refs++;
	return page;
}

bool is_folder_marker(const struct store_entry *entry)
{
	size_t len = strlen(entry->name), suffix_len = strlen(FOLDER_SUFFIX);

	return !entry->object.size && len > suffix_len &&
	       strcmp(entry->name + len - suffix_len, FOLDER_SUFFIX) == 0;
}
