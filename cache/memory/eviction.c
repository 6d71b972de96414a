#include "eviction.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "cached_extent.h"

/* Data that has not been read this long after it arrived was a wrong guess. */
#define UNREAD_LIFETIME (60 * SEC)

/* What pool_could_take() has said of a block. One search asks it once at most. */
enum block_prospect {
	BLOCK_UNKNOWN,
	BLOCK_USEFUL,
	BLOCK_USELESS
};

/* One attempt to make room for @len bytes outside the first @skip blocks. */
struct room_search {
	size_t len;
	unsigned skip;
	enum block_prospect *blocks; /* one for each block of the pool */
};

static bool awaits_reader(const struct cached_extent *extent, int64_t now) REQUIRES(cache_lock)
{
	return extent->unread && now - extent->arrived < UNREAD_LIFETIME;
}

/* An extent's buffer does not change while it is on the eviction list. */
static const struct buf *buf_of(const struct cached_extent *extent) REQUIRES(cache_lock)
{
	ASSUME_LOCKED(&extent->version->lock);
	return extent->buf;
}

static unsigned block_of(const struct cached_extent *extent) REQUIRES(cache_lock)
{
	return buf_block_index(buf_of(extent));
}

/* Whether evicting @extent, and perhaps others from its block, can make the room that is wanted. */
static bool eviction_helps(struct cache *cache, struct room_search *search,
			   const struct cached_extent *extent) REQUIRES(cache_lock)
{
	unsigned block = block_of(extent);

	if (block < search->skip)
		return false;
	if (buf_of(extent)->len >= search->len)
		return true;
	if (search->blocks[block] == BLOCK_UNKNOWN)
		search->blocks[block] = pool_could_take(cache->pool, block, search->len)
						? BLOCK_USEFUL
						: BLOCK_USELESS;
	return search->blocks[block] == BLOCK_USEFUL;
}

/*
 * Return: the extent to evict next, or NULL. The head of the list is the clock's hand, and an
 * extent that it passes goes to the tail. After a whole turn, an extent that has been read is taken
 * even if it was referenced.
 */
static struct cached_extent *choose_victim(struct cache *cache, struct room_search *search,
					   int64_t now) REQUIRES(cache_lock)
{
	struct cached_extent *last = cache->evictable ? cache->evictable->prev : NULL;
	struct cached_extent *first_read = NULL, *oldest_unread = NULL;

	for (struct cached_extent *extent = NULL; extent != last;) {
		extent = cache->evictable;
		DL_DELETE(cache->evictable, extent);
		DL_APPEND(cache->evictable, extent);
		if (!eviction_helps(cache, search, extent))
			continue;
		if (awaits_reader(extent, now)) {
			if (!oldest_unread || extent->arrived < oldest_unread->arrived)
				oldest_unread = extent;
		} else if (atomic_exchange(&extent->referenced, false)) {
			first_read = first_read ?: extent;
		} else {
			return extent;
		}
	}
	return first_read ?: oldest_unread;
}

static void evict(struct cached_extent *extent) REQUIRES(cache_lock)
{
	LOCK_GUARD(&extent->version->lock);

	cached_extent_drop_locked(extent);
}

/*
 * Evict @victim, and then others from its block until @len bytes fit. Keeping to one block frees
 * contiguous space sooner. Otherwise one large allocation would evict data all over the pool.
 *
 * Data that is still waiting for its reader is evicted only if @victim is such data too, since
 * choose_victim() returns that kind only when it has found no other.
 */
static int evict_from_one_block(struct cache *cache, struct cached_extent *victim, size_t len,
				unsigned skip, struct buf **out) REQUIRES(cache_lock)
{
	unsigned block = block_of(victim);
	int64_t now = clock_now();
	bool spare_unread = !awaits_reader(victim, now);
	int ret;

	evict(victim);
	ret = pool_take(cache->pool, len, skip, out);
	for (struct cached_extent *extent = cache->evictable, *following; extent && ret == -EAGAIN;
	     extent = following) {
		following = extent->next;
		if (block_of(extent) != block || (spare_unread && awaits_reader(extent, now)))
			continue;
		evict(extent);
		ret = pool_take(cache->pool, len, skip, out);
	}
	return ret;
}

static int evict_until_taken(struct cache *cache, size_t len, unsigned skip, struct buf **out)
	REQUIRES(cache_lock)
{
	struct room_search search = {
		len, skip, calloc(pool_block_count(cache->pool), sizeof(*search.blocks))
	};
	int ret = search.blocks ? -EAGAIN : -ENOMEM;

	for (struct cached_extent *victim;
	     ret == -EAGAIN && (victim = choose_victim(cache, &search, clock_now()));)
		ret = evict_from_one_block(cache, victim, len, skip, out);
	free(search.blocks);
	return ret;
}

int take_or_evict_locked(struct cache *cache, size_t len, unsigned skip, struct buf **out)
{
	int ret = pool_take(cache->pool, len, skip, out);

	return ret == -EAGAIN ? evict_until_taken(cache, len, skip, out) : ret;
}
