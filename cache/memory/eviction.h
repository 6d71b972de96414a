/* eviction.h: making space in the pool by evicting the least recently used clean extents. */
#pragma once

#include "cache_state.h"

/* Like pool_take(), but it returns -EAGAIN only when nothing useful is left to evict. */
int take_or_evict_locked(struct cache *cache, size_t len, unsigned skip, struct buf **out)
	REQUIRES(cache_lock);
