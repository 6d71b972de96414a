/*
 * eviction.h: making space in the pool by evicting clean extents.
 *
 * The order is CLOCK's, so that a reader only sets a flag and need not move anything on a shared
 * list. Data that was read ahead and has not been read yet goes last of all, the oldest first.
 */
#pragma once

#include "cache_state.h"

/*
 * Like pool_take(), but evicts clean extents to make room. A block is left alone if transfers or
 * unsaved data would keep @len bytes from fitting in it anyway. Return: -EAGAIN only when no
 * further eviction outside the first @skip blocks would help.
 */
int take_or_evict_locked(struct cache *cache, size_t len, unsigned skip, struct buf **out)
	REQUIRES(cache_lock);
