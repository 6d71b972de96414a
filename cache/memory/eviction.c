#include "eviction.h"

#include "base/clock.h"
#include "base/hash.h"
#include "cached_extent.h"

/* Data that has not been read this long after it arrived was a wrong guess. */
#define UNREAD_LIFETIME (60 * SEC)

static bool awaits_reader(const struct cached_extent *extent, int64_t now) REQUIRES(cache_lock)
{
	return extent->unread && now - extent->arrived < UNREAD_LIFETIME;
}

/* An extent's buffer does not change while it is on the eviction list. */
static unsigned block_of(const struct cached_extent *extent) REQUIRES(cache_lock)
{
	ASSUME_LOCKED(&extent->version->lock);
	return buf_block_index(extent->buf);
}

/*
 * Return: the extent to evict next outside the first @skip blocks, or NULL. The head of the list is
 * the clock's hand, and an extent that it passes goes to the tail. After a whole turn, an extent
 * that has been read is taken even if it was referenced.
 */
static struct cached_extent *choose_victim(struct cache *cache, unsigned skip, int64_t now)
	REQUIRES(cache_lock)
{
	struct cached_extent *last = cache->evictable ? cache->evictable->prev : NULL;
	struct cached_extent *first_read = NULL, *oldest_unread = NULL;

	for (struct cached_extent *extent = NULL; extent != last;) {
		extent = cache->evictable;
		DL_DELETE(cache->evictable, extent);
		DL_APPEND(cache->evictable, extent);
		if (block_of(extent) < skip)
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
 * Unread data is spared, unless @victim shows that there is no other kind left.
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

int take_or_evict_locked(struct cache *cache, size_t len, unsigned skip, struct buf **out)
{
	int ret = pool_take(cache->pool, len, skip, out);

	for (struct cached_extent *victim;
	     ret == -EAGAIN && (victim = choose_victim(cache, skip, clock_now()));)
		ret = evict_from_one_block(cache, victim, len, skip, out);
	return ret;
}
