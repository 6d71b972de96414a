/*
 * list_prefetch.h: listing a directory in the background, when a program looks up its names one by
 * one without having listed it.
 *
 * While a prefetched page of the listing is recent, it shows which names are free, so creating a
 * file takes no request but its PUT. At any age it gives the size and ETag of each file, so a
 * single GET can serve as both the lookup and the read.
 *
 * Threading: any thread.
 * Blocking:  nothing waits for a prefetched page.
 */
#pragma once

#include "list_prefetch_plan.h"

/* The store had to be asked about @name. If that keeps happening, list the names around it. */
void list_prefetch_after_lookup(struct listing_cache *listings, struct dir_listing *listing,
				const char *dir_key, const char *name, enum list_purpose purpose);

/* Reset the directory's lookup pattern. If a prefetch is in flight, its reply will be discarded. */
void list_prefetch_cancel_locked(struct dir_listing *listing) REQUIRES(listing_lock);
