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

struct span {
	struct version *version;
	struct range range;
	struct buf *buf;
	int state;	/* 0 once filled; -EINPROGRESS; or why it failed, and is out of the index */
	unsigned users; /* its fetch, and its waiters */
	struct span *prev, *next;
};

/* Any span that has a byte of @range, or NULL. */
struct span *span_find_locked(struct version *version, struct range range);
struct span *span_first_locked(struct version *version, struct range range); /* the lowest */

/* Return: a span in progress, with one user, that has taken over @buf; or NULL, and @buf is put. */
struct span *span_add_locked(struct version *version, struct range range, struct buf *buf);

/* End a span's time in progress. */
void span_settle_locked(struct span *span, int result);

void span_hold_locked(struct span *span);
void span_release_locked(struct span *span);

/* Give a span that has no user to @heir. Return: false if it has been dropped instead. */
bool span_bequeath_locked(struct span *span, struct version *heir);

/* Free a span that has no user. Its extent lives on in any view that has it. */
void span_drop_locked(struct span *span);
