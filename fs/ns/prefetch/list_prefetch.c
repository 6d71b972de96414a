#include "list_prefetch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"

struct list_request {
	struct listing_cache *listings;
	struct dir_listing *listing GUARDED_BY(listing_lock); /* NULL if it has been cancelled */
	enum list_purpose purpose;
	int64_t asked_at;
	struct store_req req;
	char dir_key[STORE_KEY_MAX + 2];
	char start_key[2 * STORE_KEY_MAX + 2]; /* @dir_key, then the name that the page follows */
};

void list_prefetch_cancel_locked(struct dir_listing *listing)
{
	if (listing->list_in_flight)
		listing->list_in_flight->listing = NULL;
	listing->list_in_flight = NULL;
	lookup_pattern_clear(&listing->lookups);
}

static void list_done(struct store_req *req)
{
	struct list_request *request = container_of(req, struct list_request, req);
	struct listing_cache *listings = request->listings;
	const char *after = request->start_key + strlen(request->dir_key);
	struct listing_page *page =
		req->reply.result
			? NULL
			: page_create(request->dir_key, after, &req->reply.page, request->asked_at);
	LOCK_GUARD(&listings->lock);
	struct dir_listing *listing = request->listing;

	if (listing)
		listing->list_in_flight = NULL;
	if (listing && page) {
		page->speculative = true;
		page->short_lived = request->purpose == LIST_FOR_FREE_NAMES;
		page_add_locked(listings, listing, page);
	} else if (listing) {
		lookup_pattern_note_failure(&listing->lookups);
	} else if (page) {
		page_put_locked(page);
	}
	store_req_fini(req);
	free(request);
	listing_cache_end_request_locked(listings);
}

/* Return: a request that counts as in flight, to be submitted; or NULL if none is to be sent. */
static struct list_request *prepare(struct listing_cache *listings, struct dir_listing *listing,
				    const char *dir_key, const char *name,
				    enum list_purpose purpose)
{
	LOCK_GUARD(&listings->lock);
	int64_t now = clock_now();
	const char *after = list_prefetch_plan_locked(listings, listing, name, purpose, now);
	struct list_request *request = after ? malloc(sizeof(*request)) : NULL;

	if (!request)
		return NULL;
	*request = (struct list_request){
		.listings = listings,
		.listing = listing,
		.purpose = purpose,
		.asked_at = now,
		.req = { .op = STORE_LIST,
			 .key = request->dir_key,
			 .start_after = *after ? request->start_key : NULL,
			 .may_be_cached = purpose != LIST_FOR_FREE_NAMES,
			 .done = list_done },
	};
	snprintf(request->dir_key, sizeof(request->dir_key), "%s", dir_key);
	snprintf(request->start_key, sizeof(request->start_key), "%s%s", dir_key, after);
	listing->list_in_flight = request;
	listings->in_flight++;
	return request;
}

void list_prefetch_after_lookup(struct listing_cache *listings, struct dir_listing *listing,
				const char *dir_key, const char *name, enum list_purpose purpose)
{
	/* With ttl=0 nothing that is cached is trusted, so a page would be wasted. */
	struct list_request *request =
		listings->ttl ? prepare(listings, listing, dir_key, name, purpose) : NULL;

	if (request)
		listings->store->submit(listings->store, &request->req);
}
