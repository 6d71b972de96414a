/*
 * Sending HEADs ahead of a program that walks a directory.
 *
 * Most take the entries as they were listed. In a large directory find, du and rm go by inode
 * number instead. Each entry that is wanted pays for a few more, which bounds the waste when
 * neither guess is right.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "page.h"

#define WALK_PAUSE_MAX SEC

enum {
	WINDOW = 64, /* entries ahead of the one that is wanted */
	EARNED = 8,  /* HEADs, by each that is wanted */
	HEADS_MAX = 128,
	RISING_RUN = 6, /* chance gives so many rising numbers once in thousands */
};

struct ahead {
	struct listings *all;
	struct spot spot;
	int64_t asked_at;
	struct store_req req;
	struct ahead *next;
	char key[];
};

struct window {
	bool large_too;
	size_t count;
	struct spot spots[WINDOW];
};

static struct page_slot *slot_at(struct spot spot)
{
	return &spot.page->slots[spot.index];
}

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

static void ahead_done(struct store_req *req)
{
	struct ahead *ahead = container_of(req, struct ahead, req);
	struct listings *all = ahead->all;
	LOCK_GUARD(&all->lock);
	struct head *head = slot_at(ahead->spot)->head;

	head_from_reply(req, ahead->asked_at, head);
	page_charge_locked(all, ahead->spot.page, size_of(head));
	page_put_locked(ahead->spot.page);
	free(ahead);
	all->heads--;
	pthread_cond_broadcast(&all->head_done);
}

static struct ahead *prepare_locked(struct listings *all, struct spot spot)
{
	const char *dir_key = spot.page->dir_key, *name = spot.page->entries[spot.index].name;
	struct ahead *ahead = malloc(sizeof(*ahead) + strlen(dir_key) + strlen(name) + 1);
	struct head *head = malloc(sizeof(*head));

	if (!ahead || !head) {
		free(ahead);
		free(head);
		return NULL;
	}
	*head = (struct head){ .result = -EINPROGRESS };
	*ahead = (struct ahead){ .all = all, .spot = spot, .asked_at = clock_now() };
	stpcpy(stpcpy(ahead->key, dir_key), name);
	ahead->req = (struct store_req){ .op = STORE_HEAD, .key = ahead->key, .done = ahead_done };
	slot_at(spot)->head = head;
	slot_at(spot)->asked = true;
	spot.page->refs++;
	all->heads++;
	return ahead;
}

/* Not a marker of this directory, nor a name that no path can have. */
static bool is_candidate(const struct window *window, struct spot spot)
{
	const struct store_entry *entry = &spot.page->entries[spot.index];

	return (window->large_too || entry->object.size < PATH_MAX) &&
	       entry->name[strspn(entry->name, "./")];
}

static void fill_from(struct spot spot, struct window *window)
{
	for (; spot.index < spot.page->count && window->count < WINDOW; spot.index++)
		if (is_candidate(window, spot))
			window->spots[window->count++] = spot;
}

static void choose_by_position(struct listing *listing, struct spot spot, struct window *window)
{
	struct page *page = spot.page, *following;

	fill_from((struct spot){ page, spot.index + 1 }, window);
	if (window->count == WINDOW)
		return;
	DL_FOREACH(listing->pages, following)
		if (strcmp(following->after, page->entries[page->count - 1].name) == 0)
			break;
	if (following)
		fill_from((struct spot){ following, 0 }, window);
}

/* The window is kept in rising order. */
static void choose_by_number(struct listing *listing, uint64_t after, struct window *window)
{
	uint64_t limit = UINT64_MAX;
	struct page *page;

	DL_FOREACH(listing->pages, page) {
		for (struct spot spot = { page, 0 }; spot.index < page->count; spot.index++) {
			uint64_t number = slot_at(spot)->number;
			size_t at;

			if (number <= after || number >= limit || !is_candidate(window, spot))
				continue;
			window->count += window->count < WINDOW;
			for (at = window->count - 1;
			     at && slot_at(window->spots[at - 1])->number > number; at--)
				window->spots[at] = window->spots[at - 1];
			window->spots[at] = spot;
			if (window->count == WINDOW)
				limit = slot_at(window->spots[WINDOW - 1])->number;
		}
	}
}

/* Return: whether it follows soon upon another. */
static bool note_wanted(struct listing *listing, uint64_t number)
{
	int64_t now = clock_now();
	bool soon = now - listing->wanted_at < WALK_PAUSE_MAX;

	listing->rising = number > listing->wanted_number ? listing->rising + 1 : 0;
	listing->wanted_at = now;
	listing->wanted_number = number;
	return soon;
}

/* Return: the requests to submit. */
static struct ahead *plan_locked(struct listings *all, struct listing *listing, struct spot wanted)
{
	struct window window = { .large_too = wanted.page->entries[wanted.index].object.size >=
					      PATH_MAX };
	struct ahead *queue = NULL;
	unsigned earned = EARNED;

	if (!note_wanted(listing, slot_at(wanted)->number))
		return NULL;
	if (listing->rising < RISING_RUN) {
		choose_by_position(listing, wanted, &window);
	} else if (listing->rising % EARNED == RISING_RUN) {
		/* Only now and then, as it takes a pass over all the pages. */
		choose_by_number(listing, listing->wanted_number, &window);
		earned *= EARNED;
	}
	for (size_t i = 0; i < window.count && earned && all->heads < HEADS_MAX; i++) {
		struct ahead *ahead = slot_at(window.spots[i])->asked
					      ? NULL
					      : prepare_locked(all, window.spots[i]);

		if (ahead) {
			LL_APPEND(queue, ahead);
			earned--;
		}
	}
	return queue;
}

/* Lets go of the lock meanwhile. */
static void submit_locked(struct listings *all, struct ahead *queue)
{
	struct ahead *ahead, *following;

	pthread_mutex_unlock(&all->lock);
	LL_FOREACH_SAFE(queue, ahead, following)
		all->store->submit(all->store, &ahead->req);
	pthread_mutex_lock(&all->lock);
}

bool listing_take_head(struct listings *all, struct listing *listing, const char *name, bool is_dir,
		       struct head *out)
{
	LOCK_GUARD(&all->lock);
	char entry[NAME_MAX + sizeof("/")];
	struct page_slot *slot;
	struct spot spot;
	bool found;

	snprintf(entry, sizeof(entry), "%s%s", name, is_dir ? "/" : "");
	spot = page_find_locked(all, listing, entry, &found);
	if (!found)
		return false;
	slot = slot_at(spot);
	if (slot->asked && !slot->head) /* wanted again, which no walk does */
		return false;
	slot->asked = true;
	spot.page->refs++;
	submit_locked(all, plan_locked(all, listing, spot));
	while (slot->head && slot->head->result == -EINPROGRESS)
		pthread_cond_wait(&all->head_done, &all->lock);
	found = slot->head && (!slot->head->result || slot->head->result == -ENOENT);
	if (found) {
		page_charge_locked(all, spot.page, -(ssize_t)size_of(slot->head));
		*out = *slot->head;
		free(slot->head);
		slot->head = NULL;
	}
	listing->wanted_at = clock_now();
	page_put_locked(spot.page);
	return found;
}
