/*
 * walk.h: telling from the entries that a program wants which it will want next, and whether it
 * will read them. All is under the listings' lock.
 */
#pragma once

#include "listing_page.h"

enum {
	WALK_WINDOW = 64
};

struct window {
	size_t count;
	unsigned earned; /* so many of them may be asked for now */
	struct spot spots[WALK_WINDOW];
};

void walk_note_wanted_locked(struct listings *all, struct spot spot);
void walk_note_read_locked(struct listings *all, struct listing *listing, uint64_t size);

/* Whether this walk has already wanted the entry. */
bool walk_has_passed_locked(struct spot spot, int64_t now);

/* Whether the files that are wanted go on to be read, and are not cached. */
bool walk_is_hungry_locked(const struct listing *listing);

/* Whether it is, and this is a small file like those. */
bool walk_will_read_locked(struct spot spot);

/* The entries that are likely to follow the one that was @wanted, the nearest first. */
void walk_choose_locked(struct spot wanted, struct window *out);
