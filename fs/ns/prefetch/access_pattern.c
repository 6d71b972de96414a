/*
 * Most programs take the entries as they were listed. cp, and in a large directory find, du and rm,
 * go by inode number instead. Each entry that is wanted in such an order pays for a few more, which
 * bounds the waste. Entries that are wanted at random pay for none.
 */
#include "access_pattern.h"

#include <limits.h>
#include <string.h>

#include "base/clock.h"

enum {
	EARNED = 8,	/* requests, by each entry that is wanted */
	STRIDE_MAX = 4, /* a walk may skip entries, */
	LAG_MAX = 16,	/* and others may be wanted between two of its own */
	RUN_MIN = 2,
	WINDOW_PER_RUN = 4,
	RISING_RUN = 6, /* chance gives so many rising numbers once in thousands */

	/* Each entry that is wanted takes one, so it lasts while half of them are read. */
	APPETITE_PER_READ = 2,
	APPETITE_HUNGRY = 2,
	APPETITE_MAX = 32,
	SIZE_SPREAD = 8, /* between the files that were read and those that will be */
};

#define SIZE_FLOOR (64 * KIB) /* a GET of this much costs about what a HEAD does */

static bool was_just_wanted(struct spot spot, int64_t now)
{
	return slot_at(spot)->wanted_at && now - slot_at(spot)->wanted_at < WALK_PAUSE_MAX;
}

bool walk_has_passed_locked(struct spot spot, int64_t now)
{
	return spot.page->listing->walk.repeating ? was_just_wanted(spot, now)
						  : slot_at(spot)->wanted_at;
}

bool walk_is_hungry_locked(const struct listing *listing)
{
	return listing->walk.appetite >= APPETITE_HUNGRY;
}

/* A program that reads the labels in a directory may have no use for the images beside them. */
bool walk_will_read_locked(struct spot spot)
{
	const struct listing *listing = spot.page->listing;
	const struct store_object *object = &entry_at(spot)->object;
	uint64_t size_max = MAX(listing->walk.read_size * SIZE_SPREAD, SIZE_FLOOR);

	return walk_is_hungry_locked(listing) && *object->etag && object->size &&
	       object->size <= MIN(size_max, FILE_WHOLE_MAX);
}

/* Only what could be a symbolic link has to be looked at by a program that wants the types. */
static bool takes_large_too(struct spot wanted)
{
	return entry_at(wanted)->object.size >= PATH_MAX ||
	       walk_is_hungry_locked(wanted.page->listing);
}

/* Not a marker of this directory, nor a name that no path can have. */
static bool is_candidate(struct spot spot, bool large_too)
{
	const struct store_entry *entry = entry_at(spot);

	return (large_too || entry->object.size < PATH_MAX) &&
	       entry->name[strspn(entry->name, "./")];
}

/*
 * A program that walks a tree does in the next directory as it did in the last. But it may be
 * another program, so the appetite lasts for one entry.
 */
static void resume(const struct listings *all, struct walk *walk, int64_t now)
{
	if (now - walk->at < WALK_PAUSE_MAX)
		return;
	*walk = now - all->latest.at < WALK_PAUSE_MAX ? all->latest : (struct walk){ 0 };
	walk->number = 0;
	walk->appetite = MIN(walk->appetite, APPETITE_HUNGRY + 1);
	walk->rising = walk->rising >= RISING_RUN ? RISING_RUN - 1 : 0;
}

/* At the start of a page there is no telling, and the walk is taken to go on. */
static unsigned run_to(struct spot spot, int64_t now)
{
	const struct listing *listing = spot.page->listing;
	bool large_too = takes_large_too(spot);

	for (unsigned stride = 0; stride < STRIDE_MAX; stride += is_candidate(spot, large_too)) {
		if (spot.index-- == 0)
			return listing->walk.run;
		if (was_just_wanted(spot, now) &&
		    listing->wants - slot_at(spot)->wanted_as <= LAG_MAX)
			return MIN(slot_at(spot)->run + 1, WALK_WINDOW);
	}
	return 0;
}

/* The mount's appetite is of its own making, as many directories may be read by turns. */
static void publish(struct listings *all, struct walk *walk, int change, int64_t now)
{
	int appetite = now - all->latest.at < WALK_PAUSE_MAX ? all->latest.appetite : 0;

	walk->appetite = MIN(MAX(walk->appetite + change, 0), APPETITE_MAX);
	walk->at = now;
	all->latest = *walk;
	all->latest.appetite = MIN(MAX(appetite + change, 0), APPETITE_MAX);
}

void walk_note_wanted_locked(struct listings *all, struct spot spot)
{
	struct listing *listing = spot.page->listing;
	struct page_slot *slot = slot_at(spot);
	struct walk *walk = &listing->walk;
	int64_t now = clock_now();
	bool counts = !was_just_wanted(spot, now); /* a lookup, a stat and an open are one */

	resume(all, walk, now);
	if (counts) {
		walk->repeating = slot->wanted_at;
		slot->run = walk->run = run_to(spot, now);
		slot->wanted_as = ++listing->wants;
		walk->rising = slot->number > walk->number ? walk->rising + 1 : 0;
		walk->number = slot->number;
	}
	slot->wanted_at = now;
	publish(all, walk, -counts, now);
}

void walk_note_read_locked(struct listings *all, struct listing *listing, uint64_t size)
{
	struct walk *walk = &listing->walk;
	int64_t now = clock_now();

	resume(all, walk, now);
	walk->read_size = MAX(size, walk->read_size - walk->read_size / APPETITE_MAX);
	publish(all, walk, APPETITE_PER_READ, now);
}

static void choose_by_position(struct spot wanted, struct window *window)
{
	size_t limit = MIN(slot_at(wanted)->run * WINDOW_PER_RUN, WALK_WINDOW);
	bool large_too = takes_large_too(wanted);
	struct spot spot = wanted;

	while (++spot.index < spot.page->count && window->count < limit)
		if (is_candidate(spot, large_too))
			window->spots[window->count++] = spot;
}

/* The window is kept in rising order. */
static void choose_by_number(struct spot wanted, struct window *window)
{
	uint64_t after = slot_at(wanted)->number, limit = UINT64_MAX;
	bool large_too = takes_large_too(wanted);
	struct page *page;

	DL_FOREACH(wanted.page->listing->pages, page) {
		for (struct spot spot = { page, 0 }; spot.index < page->count; spot.index++) {
			uint64_t number = slot_at(spot)->number;
			size_t at;

			if (number <= after || number >= limit || !is_candidate(spot, large_too))
				continue;
			window->count += window->count < WALK_WINDOW;
			for (at = window->count - 1;
			     at && slot_at(window->spots[at - 1])->number > number; at--)
				window->spots[at] = window->spots[at - 1];
			window->spots[at] = spot;
			if (window->count == WALK_WINDOW)
				limit = slot_at(window->spots[WALK_WINDOW - 1])->number;
		}
	}
}

void walk_choose_locked(struct spot wanted, struct window *out)
{
	unsigned rising = wanted.page->listing->walk.rising;

	out->count = 0;
	out->earned = EARNED;
	if (rising < RISING_RUN && slot_at(wanted)->run >= RUN_MIN) {
		choose_by_position(wanted, out);
	} else if (rising % EARNED == RISING_RUN) {
		/* Only now and then, as it takes a pass over all the pages. */
		choose_by_number(wanted, out);
		out->earned *= EARNED;
	}
}
