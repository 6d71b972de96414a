#include "stat_prefetch.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "stat_prefetch_plan.h"

/*
 * A GET can be queued behind bulk reads. So a stat waits only this long for a prefetch GET, and
 * then sends its own HEAD.
 */
#define STAT_WAIT_FOR_GET SEC

enum {
	IN_FLIGHT_MAX = 128, /* in the whole mount */

	/* Heap overhead of one entry's prefetched data. The data itself is in the pool. */
	DATA_OVERHEAD = 512,
};

/* A GET or a HEAD for one entry. It holds a reference to the entry's page. */
struct stat_request {
	struct listing_cache *listings;
	struct entry_ref entry;
	unsigned requests; /* as in struct planned_request */
	int64_t asked_at;
	struct object_prefetch get;
	struct store_req head;
	struct stat_request *next;
	char key[];
};

/*
 * A thread that waits for one entry. Each waiter has its own condition variable, so a reply wakes
 * only the threads that wait for its entry.
 */
struct prefetch_waiter {
	const struct entry_state *state;
	pthread_cond_t answered;
	struct prefetch_waiter *prev, *next;
};

static size_t memory_of(const struct head_result *head)
{
	size_t size = sizeof(*head) + head->meta.room * sizeof(struct field);

	for (size_t i = 0; i < head->meta.count; i++)
		size += strlen(head->meta.items[i].name) + strlen(head->meta.items[i].value) + 2;
	return size;
}

void head_from_reply(struct store_req *req, int64_t asked_at, struct head_result *out)
{
	*out = (struct head_result){ req->reply.result, asked_at, req->reply.object, { 0 } };
	fields_move(&out->meta, &req->reply.meta);
	if (req->reply.version && strlen(req->reply.version) < sizeof(out->version_id))
		stpcpy(out->version_id, req->reply.version);
	store_req_fini(req);
}

/*
 * Move the entry's prefetched attributes to @out. The caller must hold a reference to the page.
 * Return: whether there were any.
 */
static bool take_head_locked(struct listing_cache *listings, struct entry_ref ref,
			     struct head_result *out) REQUIRES(listing_lock)
{
	struct head_result *head = state_at(ref)->head;

	if (!head)
		return false;
	state_at(ref)->head = NULL;
	page_charge_locked(listings, ref.page, -(ssize_t)memory_of(head));
	*out = *head;
	free(head);
	return true;
}

/* Store @head with the entry, replacing any older result. This takes ownership of @head->meta. */
static void keep_head_locked(struct listing_cache *listings, struct entry_ref ref,
			     struct head_result *head) REQUIRES(listing_lock)
{
	struct head_result *kept = malloc(sizeof(*kept)), old;

	if (take_head_locked(listings, ref, &old))
		fields_free(&old.meta);
	if (!kept) {
		fields_free(&head->meta);
		return;
	}
	*kept = *head;
	state_at(ref)->head = kept;
	page_charge_locked(listings, ref.page, memory_of(kept));
}

static void finish_locked(struct stat_request *request) REQUIRES(listing_lock)
{
	struct listing_cache *listings = request->listings;
	struct entry_state *state = state_at(request->entry);
	struct prefetch_waiter *waiter;

	state->in_flight = 0;
	DL_FOREACH(listings->waiters, waiter)
		if (waiter->state == state)
			pthread_cond_signal(&waiter->answered);
	page_put_locked(request->entry.page);
	free(request);
	listing_cache_end_request_locked(listings);
}

static void head_done(struct store_req *req)
{
	struct stat_request *request = container_of(req, struct stat_request, head);
	LOCK_GUARD(&request->listings->lock);
	struct head_result head;

	head_from_reply(req, request->asked_at, &head);
	keep_head_locked(request->listings, request->entry, &head);
	finish_locked(request);
}

static void get_done(struct object_prefetch *get)
{
	struct stat_request *request = container_of(get, struct stat_request, get);
	struct head_result head = { get->pages ? 0 : -ESTALE, request->asked_at, get->object,
				    get->meta };
	LOCK_GUARD(&request->listings->lock);

	keep_head_locked(request->listings, request->entry, &head);
	state_at(request->entry)->data = get->pages;
	if (get->pages)
		page_charge_locked(request->listings, request->entry.page, DATA_OVERHEAD);
	else
		request->entry.page->failed_gets++;
	finish_locked(request);
}

/* Start the GET if one is planned and the data cache accepts it; or else the HEAD, if planned. */
static void submit(struct stat_request *request)
{
	struct listing_cache *listings = request->listings;
	bool wants_data = request->requests & PREFETCH_DATA;
	unsigned head = request->requests & PREFETCH_HEAD;

	if (wants_data && object_prefetch_start(listings->cache, &request->get))
		return;
	LOCK(&listings->lock);
	state_at(request->entry)->declined |= wants_data;
	state_at(request->entry)->in_flight = head;
	if (!head)
		finish_locked(request);
	UNLOCK(&listings->lock);
	if (head)
		listings->store->submit(listings->store, &request->head);
}

/* Return: a request that counts as in flight, to be submitted; or NULL if memory is short. */
static struct stat_request *prepare_locked(struct listing_cache *listings,
					   const struct planned_request *planned, int64_t now)
	REQUIRES(listing_lock)
{
	const struct store_entry *entry = entry_at(planned->entry);
	struct listing_page *page = planned->entry.page;
	struct stat_request *request =
		malloc(sizeof(*request) + strlen(page->dir_key) + strlen(entry->name) + 1);

	if (!request)
		return NULL;
	*request = (struct stat_request){
		.listings = listings,
		.entry = planned->entry,
		.requests = planned->requests,
		.asked_at = now,
		.get = { .key = request->key, .object = entry->object, .done = get_done },
		.head = { .op = STORE_HEAD,
			  .key = request->key,
			  .may_be_cached = true,
			  .done = head_done },
	};
	stpcpy(stpcpy(request->key, page->dir_key), entry->name);
	state_at(planned->entry)->in_flight = planned->requests;
	page->refs++;
	listings->in_flight++;
	return request;
}

/* Send the requests that @access calls for. The lock is released while they are submitted. */
static void prefetch_locked(struct listing_cache *listings, const struct entry_access *access)
	REQUIRES(listing_lock)
{
	struct stat_request *queue = NULL, *request, *following;
	struct prefetch_plan plan;

	stat_prefetch_plan_locked(listings, access, object_prefetch_window(listings->cache), &plan);
	for (size_t i = 0; i < plan.count && listings->in_flight < IN_FLIGHT_MAX; i++) {
		request = prepare_locked(listings, &plan.items[i], access->now);
		if (request)
			LL_APPEND(queue, request);
	}
	UNLOCK(&listings->lock);
	LL_FOREACH_SAFE(queue, request, following)
		submit(request);
	LOCK(&listings->lock);
}

/* Return: whether a cached page has the entry. If so, *@out holds a reference to that page. */
static bool hold_entry_locked(struct listing_cache *listings, struct dir_listing *listing,
			      const char *name, struct entry_ref *out) REQUIRES(listing_lock)
{
	bool found;

	*out = page_find_locked(listings, listing, name, &found);
	if (found)
		out->page->refs++;
	return found;
}

/*
 * Wait until none of @requests is in flight for the entry. If the request is a GET, give up after
 * @get_timeout.
 */
static void wait_locked(struct listing_cache *listings, struct entry_ref ref, unsigned requests,
			int64_t get_timeout) REQUIRES(listing_lock)
{
	int64_t deadline = clock_add(clock_now(), get_timeout);
	struct prefetch_waiter waiter = { .state = state_at(ref),
					  .answered = PTHREAD_COND_INITIALIZER };

	DL_APPEND(listings->waiters, &waiter);
	while (waiter.state->in_flight & requests)
		if (cond_wait_until(&waiter.answered, &listings->lock.mutex,
				    waiter.state->in_flight & PREFETCH_DATA ? deadline : FOREVER))
			break;
	DL_DELETE(listings->waiters, &waiter);
	pthread_cond_destroy(&waiter.answered);
	/* Waiting for a slow store must not look like a pause that ends the access pattern. */
	if (ref.page->listing)
		state_at(ref)->accessed_at = ref.page->listing->pattern.updated_at = clock_now();
}

/* A prefetch that failed is discarded. The caller then sends its own request and gets the error. */
static bool take_answer_locked(struct listing_cache *listings, struct entry_ref ref,
			       struct head_result *out) REQUIRES(listing_lock)
{
	return take_head_locked(listings, ref, out) && (!out->result || out->result == -ENOENT);
}

bool stat_prefetch_take_head(struct listing_cache *listings, struct dir_listing *listing,
			     const char *name, enum stat_target target, struct head_result *out)
{
	LOCK_GUARD(&listings->lock);
	struct entry_access access = { .needs_head = true,
				       .unopened = target == STAT_UNOPENED_FILE,
				       .now = clock_now() };
	char entry_name[NAME_MAX + sizeof("/")];
	bool taken;

	snprintf(entry_name, sizeof(entry_name), "%s%s", name, target == STAT_DIR ? "/" : "");
	if (!hold_entry_locked(listings, listing, entry_name, &access.entry))
		return false;
	prefetch_locked(listings, &access);
	wait_locked(listings, access.entry, PREFETCH_HEAD | PREFETCH_DATA, STAT_WAIT_FOR_GET);
	taken = take_answer_locked(listings, access.entry, out);
	page_put_locked(access.entry.page);
	return taken;
}

bool stat_prefetch_take_data(struct listing_cache *listings, struct dir_listing *listing,
			     const char *name, struct version **data, struct head_result *head)
{
	LOCK_GUARD(&listings->lock);
	struct entry_access access = { .now = clock_now() };
	struct entry_state *state;
	bool taken = false;

	*data = NULL;
	if (!hold_entry_locked(listings, listing, name, &access.entry))
		return false;
	prefetch_locked(listings, &access);
	wait_locked(listings, access.entry, PREFETCH_DATA, FOREVER);
	state = state_at(access.entry);
	state->declined = false;
	*data = state->data;
	state->data = NULL;
	if (*data) {
		page_charge_locked(listings, access.entry.page, -DATA_OVERHEAD);
		taken = take_answer_locked(listings, access.entry, head);
	}
	page_put_locked(access.entry.page);
	return taken;
}

void stat_prefetch_note_read(struct listing_cache *listings, struct dir_listing *listing,
			     uint64_t size)
{
	LOCK_GUARD(&listings->lock);

	pattern_note_read_locked(listings, listing, size, clock_now());
}
