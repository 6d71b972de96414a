/* eviction.h: making space in the pool by evicting the least recently used clean extents. */
#pragma once

#include "cache_state.h"

/*
 * Like pool_take(), but evicts clean extents to make room. Return: -EAGAIN only when nothing is
 * left to evict outside the first @skip blocks.
 */
int take_or_evict_locked(struct cache *cache, size_t len, unsigned skip, struct buf **out)
	REQUIRES(cache_lock);
