#include "eviction.h"

#include "cached_extent.h"

/*
 * Evict extents from the block that @oldest is in, in LRU order, until @len bytes fit. Keeping to
 * one block frees contiguous space sooner. In plain LRU order, one large allocation would evict
 * data all over the pool.
 */
static int evict_from_one_block_locked(struct cache *cache, struct cached_extent *oldest,
				       size_t len, unsigned skip, struct buf **out)
	REQUIRES(cache_lock)
{
	unsigned block = buf_block_index(oldest->buf);
	int ret = -EAGAIN;

	for (struct cached_extent *extent = oldest, *following; extent && ret == -EAGAIN;
	     extent = following) {
		following = extent->next;
		if (buf_block_index(extent->buf) != block)
			continue;
		cached_extent_drop_locked(extent);
		ret = pool_take(cache->pool, len, skip, out);
	}
	return ret;
}

int take_or_evict_locked(struct cache *cache, size_t len, unsigned skip, struct buf **out)
{
	int ret = pool_take(cache->pool, len, skip, out);

	while (ret == -EAGAIN) {
		struct cached_extent *oldest = cache->lru;

		while (oldest && buf_block_index(oldest->buf) < skip)
			oldest = oldest->next;
		if (!oldest)
			break;
		ret = evict_from_one_block_locked(cache, oldest, len, skip, out);
	}
	return ret;
}
