/*
 * Listing a directory that no program has, because its names are being looked up one by one.
 *
 * While it is fresh, a page shows which names are free, so making a file needs no other request
 * than its PUT. And however old it is, it tells which files a GET can look up.
 *
 * Nobody waits for such a page. The lookups in a directory pay for it.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "listing_page.h"

enum {
	PAGE_PRICE = 8, /* in lookups */
	CREDIT_MAX = 128,
	RISING_RUN = 6,

	/* Beyond these, pages would go stale, or be dropped, before they were of use. */
	PASSING_PAGES_MAX = 4,
	PAGES_MAX = 64,
};

struct scout {
	struct listings *all;
	struct listing *listing; /* NULL once that has been cleared */
	bool passing;
	int64_t asked_at;
	struct store_req req;
	char dir_key[STORE_KEY_MAX + 2], start[2 * STORE_KEY_MAX + 2];
};

void scout_credit_locked(struct listing *listing)
{
	struct scouting *scouting = &listing->scouting;
	int64_t now = clock_now();

	if (now - scouting->at >= WALK_PAUSE_MAX)
		scouting->credit = MIN(scouting->credit, 0);
	scouting->credit = MIN(scouting->credit + 1, CREDIT_MAX);
	scouting->at = now;
}

void scout_recall_locked(struct listing *listing)
{
	if (listing->scouting.scout)
		listing->scouting.scout->listing = NULL;
	free(listing->scouting.last_name);
	listing->scouting = (struct scouting){ 0 };
}

static void scout_done(struct store_req *req)
{
	struct scout *scout = container_of(req, struct scout, req);
	struct listings *all = scout->all;
	struct page *page = req->reply.result ? NULL
					      : page_create(scout->dir_key,
							    scout->start + strlen(scout->dir_key),
							    &req->reply.page, scout->asked_at);
	LOCK_GUARD(&all->lock);

	if (scout->listing) {
		scout->listing->scouting.scout = NULL;
		if (!page)
			scout->listing->scouting.credit -= CREDIT_MAX;
	}
	if (page && scout->listing) {
		page->scouted = true;
		page->passing = scout->passing;
		page_add_locked(all, scout->listing, page);
	} else if (page) {
		page_put_locked(page);
	}
	store_req_fini(req);
	free(scout);
	listings_end_request_locked(all);
}

/* Return: whether the names that went to the store have been rising. */
static bool note_name(struct scouting *scouting, const char *name)
{
	int order = strcmp(name, scouting->last_name ?: "");

	scouting->rising = order < 0 ? 0 : scouting->rising + (order > 0);
	free(scouting->last_name);
	scouting->last_name = strdup(name);
	return scouting->rising >= RISING_RUN;
}

/*
 * Return: where a page has to start to come nearer to @name than those that are there; or NULL if
 * it would be of no use. For a free name only the pages that are fresh count.
 */
static const char *choose_start_locked(struct listings *all, struct listing *listing,
				       const char *name, bool absent, bool rising)
{
	int64_t fresh_since = clock_now() - MIN(all->ttl, LISTING_RECENT);
	struct page *page, *following;
	const char *start = "";
	unsigned count = 0;

	DL_FOREACH_SAFE(listing->pages, page, following) {
		const char *end = page->last ? NULL : page->entries[page->count - 1].name;
		bool stale = page->asked_at <= fresh_since;

		if (stale && page->passing) {
			page_drop_locked(all, listing, page);
			continue;
		}
		if (stale && absent)
			continue;
		count++;
		if (strcmp(page->after, name) >= 0)
			continue;
		if (!end || strcmp(name, end) <= 0)
			return NULL;
		if (strcmp(end, start) > 0)
			start = end;
	}
	if (rising)
		return name;
	return count < (absent ? PASSING_PAGES_MAX : PAGES_MAX) ? start : NULL;
}

static struct scout *prepare(struct listings *all, struct listing *listing, const char *dir_key,
			     const char *name, enum scout_for what)
{
	struct scouting *scouting = &listing->scouting;
	bool absent = what == SCOUT_FOR_FREE_NAMES;
	LOCK_GUARD(&all->lock);
	bool rising = note_name(scouting, name);
	const char *after = !what || scouting->scout || scouting->credit < PAGE_PRICE
				    ? NULL
				    : choose_start_locked(all, listing, name, absent, rising);
	struct scout *scout = after ? malloc(sizeof(*scout)) : NULL;

	if (!scout)
		return NULL;
	*scout = (struct scout){
		.all = all,
		.listing = listing,
		.passing = absent,
		.asked_at = clock_now(),
		.req = { .op = STORE_LIST,
			 .key = scout->dir_key,
			 .start_after = *after ? scout->start : NULL,
			 .done = scout_done },
	};
	snprintf(scout->dir_key, sizeof(scout->dir_key), "%s", dir_key);
	snprintf(scout->start, sizeof(scout->start), "%s%s", dir_key, after);
	scouting->scout = scout;
	scouting->credit -= PAGE_PRICE;
	all->under_way++;
	return scout;
}

void listing_scout(struct listings *all, struct listing *listing, const char *dir_key,
		   const char *name, enum scout_for what)
{
	struct scout *scout = all->ttl ? prepare(all, listing, dir_key, name, what) : NULL;

	if (scout)
		all->store->submit(all->store, &scout->req);
}

void listing_add_empty(struct listings *all, struct listing *listing, const char *dir_key,
		       int64_t asked_at)
{
	struct page *page = page_create(dir_key, NULL, &(struct store_page){ 0 }, asked_at);
	LOCK_GUARD(&all->lock);

	if (page) {
		page->scouted = page->passing = true;
		page_add_locked(all, listing, page);
	}
}
