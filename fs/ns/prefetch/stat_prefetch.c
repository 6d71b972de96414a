/*
 * Asking for entries ahead of a program that walks a directory.
 *
 * That is a HEAD; or, for a small file that is going to be read, a GET, which says all that the
 * HEAD would have.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "access_pattern.h"
#include "base/clock.h"
#include "base/thread.h"

#define LOOKUP_PATIENCE SEC /* a GET can be stuck behind bulk reads, where a HEAD is not */

enum {
	UNDER_WAY_MAX = 128,
	RENEWED_MAX = 8, /* further ahead than this, a HEAD might only go stale again */
	REFUSALS_MAX = 4,
	PAGES_COST = 512, /* of the heap, for a slot's prefetched pages */
};

/* Also a mask. */
enum question {
	ASK_HEAD = 1,
	ASK_BYTES = 2,
};

struct ahead {
	struct listings *all;
	struct spot spot;
	unsigned questions; /* the bytes if possible, and else the head */
	int64_t asked_at;
	struct object_prefetch prefetch;
	struct store_req req;
	struct ahead *next;
	char key[];
};

/* Each has its own condition, or every answer would wake them all. */
struct waiter {
	const struct page_slot *slot;
	pthread_cond_t answered;
	struct waiter *prev, *next;
};

static size_t size_of(const struct head *head)
{
	size_t size = sizeof(*head) + head->meta.room * sizeof(struct field);

	for (size_t i = 0; i < head->meta.count; i++)
		size += strlen(head->meta.items[i].name) + strlen(head->meta.items[i].value) + 2;
	return size;
}

void head_from_reply(struct store_req *req, int64_t asked_at, struct head *out)
{
	*out = (struct head){ req->reply.result, asked_at, req->reply.object, { 0 } };
	fields_move(&out->meta, &req->reply.meta);
	store_req_fini(req);
}

/* Return: whether the slot had one. The caller has a reference to the page. */
static bool take_head_locked(struct listings *all, struct spot spot, struct head *out)
{
	struct head *head = slot_at(spot)->head;

	if (!head)
		return false;
	slot_at(spot)->head = NULL;
	page_charge_locked(all, spot.page, -(ssize_t)size_of(head));
	*out = *head;
	free(head);
	return true;
}

static void keep_head_locked(struct listings *all, struct spot spot, struct head *head)
{
	struct head *kept = malloc(sizeof(*kept)), old;

	if (take_head_locked(all, spot, &old))
		fields_free(&old.meta);
	if (!kept) {
		fields_free(&head->meta);
		return;
	}
	*kept = *head;
	slot_at(spot)->head = kept;
	page_charge_locked(all, spot.page, size_of(kept));
}

static void end_locked(struct ahead *ahead)
{
	struct listings *all = ahead->all;
	struct waiter *waiter;

	slot_at(ahead->spot)->under_way = 0;
	DL_FOREACH(all->waiters, waiter)
		if (waiter->slot == slot_at(ahead->spot))
			pthread_cond_signal(&waiter->answered);
	page_put_locked(ahead->spot.page);
	free(ahead);
	listings_end_request_locked(all);
}

static void head_done(struct store_req *req)
{
	struct ahead *ahead = container_of(req, struct ahead, req);
	LOCK_GUARD(&ahead->all->lock);
	struct head head;

	head_from_reply(req, ahead->asked_at, &head);
	keep_head_locked(ahead->all, ahead->spot, &head);
	end_locked(ahead);
}

static void prefetch_done(struct object_prefetch *prefetch)
{
	struct ahead *ahead = container_of(prefetch, struct ahead, prefetch);
	struct head head = { prefetch->pages ? 0 : -ESTALE, ahead->asked_at, prefetch->object,
			     prefetch->meta };
	LOCK_GUARD(&ahead->all->lock);

	keep_head_locked(ahead->all, ahead->spot, &head);
	slot_at(ahead->spot)->pages = prefetch->pages;
	if (prefetch->pages)
		page_charge_locked(ahead->all, ahead->spot.page, PAGES_COST);
	else
		ahead->spot.page->refusals++;
	end_locked(ahead);
}

static void submit(struct ahead *ahead)
{
	struct page_slot *slot = slot_at(ahead->spot);
	unsigned head = ahead->questions & ASK_HEAD;
	struct listings *all = ahead->all;

	if ((ahead->questions & ASK_BYTES) && object_prefetch_start(all->cache, &ahead->prefetch))
		return;
	pthread_mutex_lock(&all->lock);
	slot->declined |= ahead->questions & ASK_BYTES;
	slot->under_way = head;
	if (!head)
		end_locked(ahead);
	pthread_mutex_unlock(&all->lock);
	if (head)
		all->store->submit(all->store, &ahead->req);
}

/* Return: whether it has been added to @queue. */
static bool prepare_locked(struct listings *all, struct spot spot, unsigned questions,
			   struct ahead **queue)
{
	const struct store_entry *entry = entry_at(spot);
	struct ahead *ahead;

	if (!questions || slot_at(spot)->under_way || all->under_way >= UNDER_WAY_MAX)
		return false;
	ahead = malloc(sizeof(*ahead) + strlen(spot.page->dir_key) + strlen(entry->name) + 1);
	if (!ahead)
		return false;
	*ahead = (struct ahead){
		.all = all,
		.spot = spot,
		.questions = questions,
		.asked_at = clock_now(),
		.prefetch = { .key = ahead->key, .object = entry->object, .done = prefetch_done },
		.req = { .op = STORE_HEAD, .key = ahead->key, .done = head_done },
	};
	stpcpy(stpcpy(ahead->key, spot.page->dir_key), entry->name);
	slot_at(spot)->under_way = questions;
	spot.page->refs++;
	all->under_way++;
	LL_APPEND(*queue, ahead);
	return true;
}

/* A page whose versions have been replaced would cost a refusal for each. */
static bool lacks_bytes(struct spot spot)
{
	const struct page_slot *slot = slot_at(spot);

	return walk_will_read_locked(spot) && !slot->pages && !slot->declined &&
	       !(slot->head && slot->head->result) && spot.page->refusals < REFUSALS_MAX;
}

static bool lacks_head(const struct listings *all, struct spot spot, bool renew, int64_t now)
{
	const struct head *head = slot_at(spot)->head;

	return !head || (renew && now - head->asked_at >= all->ttl);
}

static void plan_locked(struct listings *all, struct spot wanted, unsigned questions,
			struct ahead **queue)
{
	uint64_t room = object_prefetch_window(all->cache);
	int64_t now = clock_now();
	struct window window;

	walk_choose_locked(wanted, &window);
	for (size_t i = 0; i < window.count && window.earned; i++) {
		struct spot spot = window.spots[i];
		uint64_t size = walk_will_read_locked(spot) ? entry_at(spot)->object.size : 0;
		unsigned lacking = (lacks_bytes(spot) ? ASK_BYTES : 0) |
				   (lacks_head(all, spot, i < RENEWED_MAX, now) ? ASK_HEAD : 0);

		if (size > room)
			break;
		room -= size;
		if (!walk_has_passed_locked(spot, now))
			window.earned -= prepare_locked(all, spot, questions & lacking, queue);
	}
}

/*
 * Return: the entry, with a reference to its page; or no page. If @unread, its own bytes may be
 * asked for as well. Lets go of the lock meanwhile.
 */
static struct spot want_locked(struct listings *all, struct listing *listing, const char *entry,
			       unsigned questions, bool unread)
{
	struct ahead *queue = NULL, *ahead, *following;
	bool found;
	struct spot spot = page_find_locked(all, listing, entry, &found);

	if (!found)
		return (struct spot){ 0 };
	spot.page->refs++;
	walk_note_wanted_locked(all, spot);
	if (walk_is_hungry_locked(listing))
		questions |= ASK_BYTES;
	if (unread && lacks_bytes(spot))
		prepare_locked(all, spot, ASK_BYTES, &queue);
	if (questions)
		plan_locked(all, spot, questions, &queue);
	pthread_mutex_unlock(&all->lock);
	LL_FOREACH_SAFE(queue, ahead, following)
		submit(ahead);
	pthread_mutex_lock(&all->lock);
	return spot;
}

/* @patience is for a GET. However long that takes, it is no pause of the program's. */
static void await_locked(struct listings *all, struct spot spot, unsigned questions,
			 int64_t patience)
{
	int64_t deadline = clock_add(clock_now(), patience);
	struct waiter waiter = { .slot = slot_at(spot), .answered = PTHREAD_COND_INITIALIZER };

	DL_APPEND(all->waiters, &waiter);
	while (waiter.slot->under_way & questions)
		if (cond_wait_until(&waiter.answered, &all->lock,
				    waiter.slot->under_way & ASK_BYTES ? deadline : FOREVER))
			break;
	DL_DELETE(all->waiters, &waiter);
	pthread_cond_destroy(&waiter.answered);
	if (spot.page->listing)
		slot_at(spot)->wanted_at = spot.page->listing->walk.at = clock_now();
}

static bool take_answer_locked(struct listings *all, struct spot spot, struct head *out)
{
	return take_head_locked(all, spot, out) && (!out->result || out->result == -ENOENT);
}

bool listing_take_head(struct listings *all, struct listing *listing, const char *name,
		       enum wanted_as as, struct head *out)
{
	LOCK_GUARD(&all->lock);
	char entry[NAME_MAX + sizeof("/")];
	struct spot spot;
	bool taken;

	snprintf(entry, sizeof(entry), "%s%s", name, as == WANTED_DIR ? "/" : "");
	spot = want_locked(all, listing, entry, ASK_HEAD, as == WANTED_UNREAD_FILE);
	if (!spot.page)
		return false;
	await_locked(all, spot, ASK_HEAD | ASK_BYTES, LOOKUP_PATIENCE);
	taken = take_answer_locked(all, spot, out);
	page_put_locked(spot.page);
	return taken;
}

bool listing_take_pages(struct listings *all, struct listing *listing, const char *name,
			struct version **pages, struct head *head)
{
	LOCK_GUARD(&all->lock);
	struct spot spot = want_locked(all, listing, name, 0, false);
	bool taken = false;

	*pages = NULL;
	if (!spot.page)
		return false;
	await_locked(all, spot, ASK_BYTES, FOREVER);
	slot_at(spot)->declined = false;
	*pages = slot_at(spot)->pages;
	slot_at(spot)->pages = NULL;
	if (*pages) {
		page_charge_locked(all, spot.page, -PAGES_COST);
		taken = take_answer_locked(all, spot, head);
	}
	page_put_locked(spot.page);
	return taken;
}

void listing_note_read(struct listings *all, struct listing *listing, uint64_t size)
{
	LOCK_GUARD(&all->lock);

	walk_note_read_locked(all, listing, size);
}
