#include "list_prefetch_plan.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "access_pattern.h"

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

	/*
	 * How many listed entries one lookup pays for. A directory's first page saves requests for
	 * as long as it is cached. A renewed page saves them only for one ttl, and to list eight
	 * entries is about as much work for a store as a HEAD.
	 */
	ENTRIES_PER_LOOKUP = 128,
	RENEWED_ENTRIES_PER_LOOKUP = 8,

	/*
	 * The most pages of one directory that are renewed for files in no particular order. With
	 * more, a page would expire again before many lookups had used it.
	 */
	RENEWED_PAGES_MAX = 4,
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
	int64_t fresh_since = MAX(now - MIN(listings->ttl, LISTING_RECENT), listings->expired_at);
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

const char *list_plan_for_free_name_locked(struct listing_cache *listings,
					   struct dir_listing *listing, const char *name,
					   int64_t now)
{
	if (listing->list_in_flight || listing->lookups.credit < 0)
		return NULL;
	return choose_start_locked(listings, listing, name, LIST_FOR_FREE_NAMES, false, now);
}

/*
 * A page can stand in for the HEAD of a known file only if it has all the attributes. It gains
 * nothing if the file is about to be fetched, since the GET serves as the lookup.
 */
static bool helps_with_files_locked(const struct listing_cache *listings, int64_t now)
	REQUIRES(listing_lock)
{
	return (listings->store_lists_meta || !listings->with_meta) &&
	       !pattern_mount_is_reading_locked(listings, now);
}

/*
 * A program that takes the files in order will need the rest of the page, so that is renewed before
 * HEADs are sent ahead for them.
 */
static bool renewal_pays_locked(struct entry_ref ref, enum name_kind expected, int credit,
				int64_t now) REQUIRES(listing_lock)
{
	struct listing_page *page;
	unsigned pages;

	if (expected == NAME_FILE && pattern_follows_previous_locked(ref, now))
		return credit > 0;
	DL_COUNT(ref.page->listing->pages, page, pages);
	return credit >= LOOKUPS_PER_PAGE && (expected == NAME_DIR || pages <= RENEWED_PAGES_MAX);
}

const char *list_plan_for_lookup_locked(struct listing_cache *listings, struct dir_listing *listing,
					const char *name, enum name_kind expected, int64_t now,
					enum list_purpose *purpose)
{
	const struct lookup_pattern *mount = &listings->mount_lookups;
	char entry[NAME_MAX + sizeof("/")];
	struct entry_ref ref;
	bool found;

	if (listing->list_in_flight || now - mount->updated_at >= PATTERN_TIMEOUT ||
	    (expected == NAME_FILE && !helps_with_files_locked(listings, now)))
		return NULL;
	*purpose = listing->pages ? LIST_FOR_RENEWAL : LIST_FOR_LOOKUP;
	if (!listing->pages)
		return mount->credit >= LOOKUPS_PER_PAGE ? "" : NULL;
	snprintf(entry, sizeof(entry), "%s%s", name, expected == NAME_DIR ? "/" : "");
	ref = *name ? page_find_locked(listings, listing, entry, &found)
		    : (struct entry_ref){ page_find_first_locked(listing), 0 };
	if (!expected || !ref.page || now - ref.page->asked_at < listings->ttl)
		return NULL;
	return renewal_pays_locked(ref, expected, mount->credit, now) ? ref.page->after : NULL;
}

/* If the cache is full, a first page is likely to be evicted soon, and so costs like a renewal. */
void list_plan_charge_locked(struct listing_cache *listings, enum list_purpose purpose,
			     const struct listing_page *page)
{
	bool lasts;

	if (purpose != LIST_FOR_LOOKUP && purpose != LIST_FOR_RENEWAL)
		return;
	if (!page) {
		lookup_pattern_note_failure(&listings->mount_lookups);
		return;
	}
	lasts = purpose == LIST_FOR_LOOKUP && listings->size + page->size <= listings->size_max;
	listings->mount_lookups.credit -=
		(int)(page->count / (lasts ? ENTRIES_PER_LOOKUP : RENEWED_ENTRIES_PER_LOOKUP));
}
