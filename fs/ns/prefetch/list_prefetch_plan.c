#include "list_prefetch_plan.h"

#include <stdlib.h>
#include <string.h>

enum {
	LOOKUPS_PER_PAGE = 8,
	CREDIT_MAX = 128,

	/* After this many ascending names, the program is expected to go on in that order. */
	RISING_NAMES_MIN = 6,

	/*
	 * The most pages of one directory that are prefetched for names in no particular order. Any
	 * more would go stale, or be evicted, before they were used.
	 */
	FREE_NAME_PAGES_MAX = 4,
	STORED_NAME_PAGES_MAX = 64,
};

void lookup_pattern_note_lookup(struct lookup_pattern *lookups, int64_t now)
{
	/* A pause resets positive credit. Negative credit, from a failed prefetch, stays. */
	if (now - lookups->updated_at >= PATTERN_TIMEOUT)
		lookups->credit = MIN(lookups->credit, 0);
	lookups->credit = MIN(lookups->credit + 1, CREDIT_MAX);
	lookups->updated_at = now;
}

void lookup_pattern_note_failure(struct lookup_pattern *lookups)
{
	lookups->credit -= CREDIT_MAX;
}

void lookup_pattern_clear(struct lookup_pattern *lookups)
{
	free(lookups->last_name);
	*lookups = (struct lookup_pattern){ 0 };
}

/* Return: whether the names that the store was asked about, up to @name, are in ascending order. */
static bool note_name(struct lookup_pattern *lookups, const char *name)
{
	int order = strcmp(name, lookups->last_name ?: "");

	lookups->rising_run = order < 0 ? 0 : lookups->rising_run + (order > 0);
	free(lookups->last_name);
	lookups->last_name = strdup(name);
	return lookups->rising_run >= RISING_NAMES_MIN;
}

/*
 * Choose where the prefetched page starts. @rising says that names are being looked up in ascending
 * order, so the page starts just after @name. Otherwise the page starts where the nearest usable
 * page before @name ends. Return: NULL if a usable page already covers @name, or there are too many
 * pages.
 */
static const char *choose_start_locked(struct listing_cache *listings, struct dir_listing *listing,
				       const char *name, enum list_purpose purpose, bool rising,
				       int64_t now) REQUIRES(listing_lock)
{
	bool for_free_names = purpose == LIST_FOR_FREE_NAMES;
	int64_t fresh_since = now - MIN(listings->ttl, LISTING_RECENT);
	struct listing_page *page, *following;
	const char *start = "";
	unsigned usable = 0;

	DL_FOREACH_SAFE(listing->pages, page, following) {
		const char *end = page->last ? NULL : page->entries[page->count - 1].name;
		bool stale = page->asked_at <= fresh_since;

		if (stale && page->short_lived) {
			page_drop_locked(listings, listing, page);
			continue;
		}
		if (stale && for_free_names)
			continue;
		usable++;
		if (strcmp(page->after, name) >= 0)
			continue;
		if (!end || strcmp(name, end) <= 0)
			return NULL;
		if (strcmp(end, start) > 0)
			start = end;
	}
	if (rising)
		return name;
	return usable < (for_free_names ? FREE_NAME_PAGES_MAX : STORED_NAME_PAGES_MAX) ? start
										       : NULL;
}

const char *list_prefetch_plan_locked(struct listing_cache *listings, struct dir_listing *listing,
				      const char *name, enum list_purpose purpose, int64_t now)
{
	bool rising = note_name(&listing->lookups, name);
	const char *after;

	if (purpose == LIST_NOT_USEFUL || listing->list_in_flight ||
	    listing->lookups.credit < LOOKUPS_PER_PAGE)
		return NULL;
	after = choose_start_locked(listings, listing, name, purpose, rising, now);
	if (after)
		listing->lookups.credit -= LOOKUPS_PER_PAGE;
	return after;
}
