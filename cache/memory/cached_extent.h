/*
 * span.h: one extent of a version's bytes, on its way from the store or already here.
 *
 * The spans of a version never overlap. One that is neither being fetched nor waited for is on
 * the cache's LRU list, and may be dropped whenever the cache's lock is let go.
 *
 * Threading: all under the cache's lock.
 */
#pragma once

#include "budget.h"

struct version;

struct cached_extent {
	struct version *version;
	struct range range;
	struct buf *buf;
	int state;	/* 0 once filled; -EINPROGRESS; or why it failed, and is out of the index */
	unsigned users; /* its fetch, and its waiters */
	struct cached_extent *prev, *next;
};

/* Any span that has a byte of @range, or NULL. */
struct cached_extent *cached_extent_find_locked(struct version *version, struct range range);
struct cached_extent *cached_extent_first_locked(struct version *version,
						 struct range range); /* the lowest */

/* Return: a span in progress, with one user, that has taken over @buf; or NULL, and @buf is put. */
struct cached_extent *cached_extent_add_locked(struct version *version, struct range range,
					       struct buf *buf);

/* End a span's time in progress. */
void cached_extent_complete_locked(struct cached_extent *extent, int result);

void cached_extent_hold_locked(struct cached_extent *extent);
void cached_extent_release_locked(struct cached_extent *extent);

/* Give a span that has no user to @heir. Return: false if it has been dropped instead. */
bool cached_extent_transfer_locked(struct cached_extent *extent, struct version *to);

/* Free a span that has no user. Its extent lives on in any view that has it. */
void cached_extent_drop_locked(struct cached_extent *extent);
