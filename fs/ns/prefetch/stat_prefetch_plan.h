/*
 * stat_prefetch_plan.h: deciding which HEADs and GETs to send when a listed entry is accessed.
 *
 * This does no I/O and reads no clock. stat_prefetch.c sends the requests.
 */
#pragma once

#include "access_pattern.h"

/* One access of a program to an entry of a cached page. */
struct entry_access {
	struct entry_ref entry;
	bool needs_head; /* it is a lookup or a stat, and not an open */
	bool unopened;	 /* the file has never been opened, so its data cannot be in memory */
	int64_t now;
};

struct prefetch_plan {
	size_t count;
	struct planned_request {
		struct entry_ref entry;
		/*
		 * A mask of enum prefetch_request. With both bits, the HEAD is sent only if the
		 * data cache declines the GET.
		 */
		unsigned requests;
	} items[1 + PREFETCH_DEPTH_MAX];
};

/*
 * Record @access in the access pattern, and choose the requests to send for it, in order.
 * @bytes_max limits the total size of the upcoming files whose data is prefetched.
 */
void stat_prefetch_plan_locked(struct listing_cache *listings, const struct entry_access *access,
			       uint64_t bytes_max, struct prefetch_plan *out)
	REQUIRES(listing_lock);
