#include "list_prefetch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"

/* If a page takes longer than this, the lookups that wait for it ask about their own names. */
#define LOOKUP_WAIT SEC

struct list_request {
	struct listing_cache *listings;
	struct dir_listing *listing GUARDED_BY(listing_lock); /* NULL if it has been cancelled */
	enum list_purpose purpose;
	int64_t asked_at;
	struct store_req req;
	char *cursor; /* or NULL */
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
	list_plan_charge_locked(listings, request->purpose, page);
	pthread_cond_broadcast(&listings->list_answered);
	if (listing && page) {
		page->speculative = true;
		page->from_index = req->reply.cached;
		page->short_lived = request->purpose == LIST_FOR_FREE_NAMES;
		page_add_locked(listings, listing, page);
	} else if (listing) {
		lookup_pattern_note_failure(&listing->lookups);
	} else if (page) {
		page_put_locked(page);
	}
	store_req_fini(req);
	free(request->cursor);
	free(request);
	listing_cache_end_request_locked(listings);
}

struct list_request *list_prefetch_prepare_locked(struct listing_cache *listings,
						  struct dir_listing *listing, const char *dir_key,
						  const char *after, enum list_purpose purpose)
{
	struct list_request *request = after ? malloc(sizeof(*request)) : NULL;

	if (!request)
		return NULL;
	*request = (struct list_request){
		.listings = listings,
		.listing = listing,
		.purpose = purpose,
		.asked_at = clock_now(),
		.req = { .op = STORE_LIST,
			 .key = request->dir_key,
			 .start_after = *after ? request->start_key : NULL,
			 .with_meta = listings->with_meta && purpose != LIST_FOR_FREE_NAMES &&
				      purpose != LIST_FOR_NAME_WALK,
			 .may_be_cached = purpose != LIST_FOR_FREE_NAMES,
			 .done = list_done },
	};
	snprintf(request->dir_key, sizeof(request->dir_key), "%s", dir_key);
	snprintf(request->start_key, sizeof(request->start_key), "%s%s", dir_key, after);
	listing->list_in_flight = request;
	listings->in_flight++;
	return request;
}

void list_prefetch_submit(struct list_request *request)
{
	if (request)
		request->listings->store->submit(request->listings->store, &request->req);
}

void list_prefetch_after_lookup(struct listing_cache *listings, struct dir_listing *listing,
				const char *dir_key, const char *name, enum list_purpose purpose)
{
	struct list_request *request;
	const char *after;

	/* With ttl=0 nothing that is cached is trusted, so a page would be wasted. */
	if (!listings->ttl)
		return;
	LOCK(&listings->lock);
	after = list_prefetch_plan_locked(listings, listing, name, purpose, clock_now());
	request = list_prefetch_prepare_locked(listings, listing, dir_key, after, purpose);
	UNLOCK(&listings->lock);
	list_prefetch_submit(request);
}

void list_prefetch_note_found(struct listing_cache *listings)
{
	LOCK_GUARD(&listings->lock);

	lookup_pattern_note_lookup(&listings->mount_lookups, clock_now());
}

bool list_prefetch_is_busy(struct listing_cache *listings)
{
	LOCK_GUARD(&listings->lock);

	return clock_now() - listings->mount_lookups.updated_at < PATTERN_TIMEOUT;
}

/* Whether another lookup is fetching a page that starts before @name. */
static bool is_on_its_way_locked(const struct dir_listing *listing, const char *name)
	REQUIRES(listing_lock)
{
	const struct list_request *request = listing->list_in_flight;

	return request &&
	       (request->purpose == LIST_FOR_LOOKUP || request->purpose == LIST_FOR_RENEWAL) &&
	       strcmp(request->start_key + strlen(request->dir_key), name) < 0;
}

/* Return: whether the request that was sent at @asked_at has ended in time. */
static bool wait_for_page(struct listing_cache *listings, const struct dir_listing *listing,
			  int64_t asked_at)
{
	LOCK_GUARD(&listings->lock);

	while (listing->list_in_flight && listing->list_in_flight->asked_at == asked_at)
		if (cond_wait_until(&listings->list_answered, &listings->lock.mutex,
				    asked_at + LOOKUP_WAIT))
			return false;
	return true;
}

bool list_prefetch_for_lookup(struct listing_cache *listings, struct dir_listing *listing,
			      const char *dir_key, const char *name, enum name_kind expected)
{
	enum list_purpose purpose = LIST_NOT_USEFUL;
	struct list_request *request;
	const char *after;
	int64_t asked_at;

	if (!listings->ttl)
		return false;
	LOCK(&listings->lock);
	after = list_plan_for_lookup_locked(listings, listing, name, expected, clock_now(),
					    &purpose);
	request = list_prefetch_prepare_locked(listings, listing, dir_key, after, purpose);
	asked_at = request || is_on_its_way_locked(listing, name)
			   ? listing->list_in_flight->asked_at
			   : 0;
	UNLOCK(&listings->lock);
	list_prefetch_submit(request);
	return asked_at && wait_for_page(listings, listing, asked_at);
}

struct list_request *list_prefetch_prepare_free_names(struct listing_cache *listings,
						      struct dir_listing *listing,
						      const char *dir_key, const char *name)
{
	LOCK_GUARD(&listings->lock);
	const char *after =
		listings->ttl ? list_plan_for_free_name_locked(listings, listing, name, clock_now())
			      : NULL;

	return list_prefetch_prepare_locked(listings, listing, dir_key, after, LIST_FOR_FREE_NAMES);
}

bool list_prefetch_wait(struct listing_cache *listings, const struct dir_listing *listing)
{
	int64_t asked_at;

	LOCK(&listings->lock);
	asked_at = listing->list_in_flight ? listing->list_in_flight->asked_at : 0;
	UNLOCK(&listings->lock);
	return !asked_at || wait_for_page(listings, listing, asked_at);
}

void list_prefetch_first_page(struct listing_cache *listings, struct dir_listing *listing,
			      const char *dir_key)
{
	struct list_request *request;

	LOCK(&listings->lock);
	request = list_prefetch_prepare_locked(listings, listing, dir_key,
					       listing->list_in_flight ? NULL : "", LIST_FOR_MTIME);
	UNLOCK(&listings->lock);
	list_prefetch_submit(request);
	list_prefetch_wait(listings, listing);
}

void list_prefetch_next_page(struct listing_cache *listings, struct dir_listing *holder,
			     const char *dir_key, const char *after, const char *cursor,
			     bool with_meta)
{
	char *copy = strdup(cursor);
	struct list_request *request;

	LOCK(&listings->lock);
	request = list_prefetch_prepare_locked(listings, holder, dir_key, copy ? after : NULL,
					       LIST_FOR_READDIR);
	UNLOCK(&listings->lock);
	if (!request) {
		free(copy);
		return;
	}
	request->req.cursor = request->cursor = copy;
	request->req.with_meta = with_meta;
	list_prefetch_submit(request);
}

struct listing_page *list_prefetch_take_next_page(struct listing_cache *listings,
						  struct dir_listing *holder)
{
	LOCK_GUARD(&listings->lock);
	struct listing_page *page;

	while (holder->list_in_flight)
		pthread_cond_wait(&listings->list_answered, &listings->lock.mutex);
	page = holder->pages;
	if (!page)
		return NULL;
	page->refs++;
	page_drop_locked(listings, holder, page);
	return page;
}
