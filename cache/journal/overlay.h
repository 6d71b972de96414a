/*
 * overlay.h: what the queue adds to one page of a listing, and takes away from it.
 *
 * An overlay is taken before the store is asked. A change that ends while the listing is on its way
 * is then in the overlay, whether or not it is in the store's page.
 *
 * Threading: the caller serialises overlay_take() with all changes to the queue. There is no I/O.
 */
#pragma once

#include "queue.h"

enum overlay_effect {
	OVERLAY_SHOWS,
	OVERLAY_HIDES,
	/* A common prefix with queued deletes below it. It is gone if they take all that it has. */
	OVERLAY_MAY_HIDE,
};

struct overlay_entry {
	struct store_entry entry;
	enum overlay_effect effect;
};

struct overlay {
	struct overlay_entry *entries; /* in order */
	size_t count;
	size_t hidden; /* how many of them do not show */
	bool more;     /* the queue has names after the last of them */
};

/* Take the names of the LIST @req that sort after @after, which is NULL for the first page. */
int overlay_take(const struct change_queue *queue, const struct store_req *req, const char *after,
		 struct overlay *out);
void overlay_free(struct overlay *overlay);

/*
 * Merge the overlay into @page, leaving out the names up to @after, and those past @end unless that
 * is NULL. The entries that show are moved out of the overlay.
 */
int overlay_apply(struct overlay *overlay, const char *after, const char *end,
		  struct store_page *page);
