#include "walk_prefetch.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/thread.h"
#include "list_prefetch.h"

enum {
	SLOTS_MAX = 128 /* in the whole mount */
};

struct walk_slot {
	struct dir_listing listing; /* holds the request, and then the page */
	int64_t expires_at;
	uint64_t number; /* the hash of @key */
	struct walk_slot *prev, *next;
	char key[];
};

/* One search for the directories that a walk will read next. */
struct walk_search {
	struct listing_cache *listings;
	struct walk_state *top;
	enum list_purpose purpose;
	unsigned window; /* how many more directories to look at */
	unsigned free_slots;
	size_t count;
	struct list_request *requests[WALK_WINDOW_MAX];
};

/* However long the ttl, a program that reads a directory sees it as it has just been. */
static int64_t lifetime_of(const struct listing_cache *listings)
{
	return MIN(listings->ttl, LISTING_RECENT);
}

static void drop_slot_locked(struct listing_cache *listings, struct walk_slot *slot)
	REQUIRES(listing_lock)
{
	if (slot->listing.pages)
		page_drop_locked(listings, &slot->listing, slot->listing.pages);
	list_prefetch_cancel_locked(&slot->listing);
	DL_DELETE(listings->walk_slots, slot);
	free(slot);
}

/* Drop the slots that have expired by @time. Return: how many are left. */
static unsigned expire_slots_locked(struct listing_cache *listings, int64_t time)
	REQUIRES(listing_lock)
{
	struct walk_slot *slot, *following;
	unsigned left = 0;

	DL_FOREACH_SAFE(listings->walk_slots, slot, following) {
		if (slot->expires_at <= time)
			drop_slot_locked(listings, slot);
		else
			left++;
	}
	return left;
}

void walk_prefetch_clear(struct listing_cache *listings)
{
	LOCK_GUARD(&listings->lock);

	expire_slots_locked(listings, FOREVER);
}

static struct walk_slot *find_slot_locked(struct listing_cache *listings, const char *key)
	REQUIRES(listing_lock)
{
	uint64_t number = key_number(key);
	struct walk_slot *slot = listings->walk_slots;

	while (slot && (slot->number != number || strcmp(slot->key, key) != 0))
		slot = slot->next;
	return slot;
}

/* Return: whether a request for the directory @key has been added to @search. */
static bool add_slot_locked(struct walk_search *search, const char *key) REQUIRES(listing_lock)
{
	struct listing_cache *listings = search->listings;
	struct walk_slot *slot = search->top->credit && search->free_slots
					 ? calloc(1, sizeof(*slot) + strlen(key) + 1)
					 : NULL;

	if (!slot)
		return false;
	slot->expires_at = clock_now() + lifetime_of(listings);
	slot->number = key_number(key);
	stpcpy(slot->key, key);
	DL_APPEND(listings->walk_slots, slot);
	search->requests[search->count++] =
		list_prefetch_prepare_locked(listings, &slot->listing, key, "", search->purpose);
	search->top->credit--;
	search->free_slots--;
	return true;
}

/*
 * Go through the subdirectories from @ref to the end of its page, and through those below them
 * that are already known. The entries are @depth levels below the top of the walk. A walk may have
 * a limit on its depth, so nothing is listed that is deeper than it has been.
 */
static void search_page_locked(struct walk_search *search, struct entry_ref ref, unsigned depth)
	REQUIRES(listing_lock)
{
	if (!ref.page->has_subdirs || depth > search->top->depth)
		return;
	for (; ref.index < ref.page->count && search->window; ref.index++) {
		const char *name = entry_at(ref)->name;
		char key[STORE_KEY_MAX + 1];
		struct walk_slot *slot;

		/* A name of nothing but dots and slashes may be no valid path. */
		if (!is_subdir(entry_at(ref)) || !name[strspn(name, "./")] ||
		    (size_t)snprintf(key, sizeof(key), "%s%s", ref.page->dir_key, name) >
			    search->listings->store->key_max)
			continue;
		search->window--;
		slot = find_slot_locked(search->listings, key);
		if (slot && slot->listing.pages)
			search_page_locked(search, (struct entry_ref){ slot->listing.pages, 0 },
					   depth + 1);
		else if (!slot && !state_at(ref)->walked)
			state_at(ref)->walked = add_slot_locked(search, key);
	}
}

/* Return: the entry of the directory at @level of @path in its parent, or a NULL page. */
static struct entry_ref find_in_parent_locked(struct listing_cache *listings,
					      const struct walk_path *path, unsigned level)
	REQUIRES(listing_lock)
{
	char name[NAME_MAX + sizeof("/")];
	struct entry_ref ref;
	bool found;

	snprintf(name, sizeof(name), "%s/", path->levels[level].name);
	ref = page_find_locked(listings, path->levels[level + 1].listing, name, &found);
	return found ? ref : (struct entry_ref){ 0 };
}

static void search_tree(struct walk_search *search, const struct walk_path *path,
			struct listing_page *first)
{
	struct listing_cache *listings = search->listings;
	LOCK_GUARD(&listings->lock);
	int64_t now = clock_now();
	struct walk_plan plan = walk_plan_step_locked(path, lifetime_of(listings), now);

	search->top = &path->levels[plan.top].listing->walk;
	search->purpose = walk_plan_wants_meta_locked(listings, search->top, first, now)
				  ? LIST_FOR_WALK
				  : LIST_FOR_NAME_WALK;
	search->window = plan.window;
	search->free_slots = SLOTS_MAX - expire_slots_locked(listings, now);
	search_page_locked(search, (struct entry_ref){ first, 0 }, plan.top + 1);
	for (unsigned level = 0; level < plan.top; level++) {
		struct entry_ref ref = find_in_parent_locked(listings, path, level);

		if (ref.page) {
			state_at(ref)->walked = true;
			ref.index++;
			search_page_locked(search, ref, plan.top - level);
		}
	}
}

void walk_prefetch_note_read(struct listing_cache *listings, const struct walk_path *path,
			     struct listing_page *first)
{
	struct walk_search search = { .listings = listings };

	search_tree(&search, path, first);
	for (size_t i = 0; i < search.count; i++)
		list_prefetch_submit(search.requests[i]);
}

static struct listing_page *get_page(struct listing_cache *listings, const char *key, bool take)
{
	LOCK_GUARD(&listings->lock);
	struct listing_page *page;
	struct walk_slot *slot;

	/* Another thread may drop the slot during the wait, so it is looked up each time. */
	while ((slot = find_slot_locked(listings, key)) && slot->listing.list_in_flight &&
	       clock_now() < slot->expires_at)
		cond_wait_until(&listings->list_answered, &listings->lock.mutex, slot->expires_at);
	if (!slot)
		return NULL;
	page = clock_now() < slot->expires_at ? slot->listing.pages : NULL;
	if (page)
		page->refs++;
	if (take)
		drop_slot_locked(listings, slot);
	return page;
}

struct listing_page *walk_prefetch_peek(struct listing_cache *listings, const char *key)
{
	return get_page(listings, key, false);
}

struct listing_page *walk_prefetch_take(struct listing_cache *listings, const char *key)
{
	return get_page(listings, key, true);
}
