#include "fetch.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/thread.h"
#include "memory/budget.h"
#include "readahead.h"

/* A GET of this size takes about as long as those of a long sequential read. */
#define FULL_REQUEST_MIN (4 * MIB)

/* One asynchronous fetch. It holds a reference to its version, and is counted in cache->fetches. */
struct fetch {
	struct version *version;
	struct range range;
	struct buf *buf;	      /* for all of @range; the fetch owns it until deliver() */
	struct cached_extent *extent; /* valid until deliver(); NULL if the fetch is unshared */
	struct extent_waiter *waiter; /* the only reader of an unshared fetch */
	enum store_route route;
	bool is_readahead;

	/* The bytes to GET from the store, and afterwards to write to the disk cache. */
	struct disk_piece piece;

	struct store_req req;
	int64_t call_start; /* when the read() that caused the fetch began */
	int64_t asked_at;
	struct work work, *on_completion;
	struct fetch *next;
};

uint64_t fetch_alignment(const struct cache *cache)
{
	return block_cache_enabled(cache->disk) ? CACHE_BLOCK_SIZE : READAHEAD_ALIGNMENT;
}

struct range fetch_aligned_range(const struct version *version, struct range range)
{
	uint64_t alignment = fetch_alignment(version->cache);

	return (struct range){ align_down(range.start, alignment),
			       MIN(align_up(range.end, alignment), version->object.size) };
}

bool fetch_disk_is_behind(const struct cache *cache)
{
	return cache->disk_write_backlog > cache->mem / 4;
}

static void destroy(struct fetch *fetch)
{
	struct cache *cache = fetch->version->cache;

	buf_unpin(fetch->piece.buf);
	version_put(fetch->version);
	free(fetch);

	LOCK_GUARD(&cache->lock);
	cache->fetches--;
	event_signal(&cache->changed);
}

/*
 * Pass @buf, which is NULL after a failure, on to the cached extent. Return: the readers that wait
 * for it. It is pinned once for each, so that it cannot be evicted before they have had it.
 */
static struct extent_waiter *deliver(struct fetch *fetch, struct buf *buf)
{
	struct version *version = fetch->version;
	struct extent_waiter *waiters = fetch->waiter;
	LOCK_GUARD(&version->cache->lock);

	LOCK(&version->lock);
	if (fetch->extent)
		waiters = cached_extent_complete_locked(fetch->extent, buf, fetch->piece.range);
	for (struct extent_waiter *waiter = waiters; buf && waiter; waiter = waiter->next)
		buf_pin(buf);
	UNLOCK(&version->lock);
	if (fetch->is_readahead)
		memory_readahead_ended_locked(version->cache, range_len(fetch->range));
	if (!fetch->extent || !buf)
		buf_put(fetch->buf);
	event_signal(&version->cache->changed);
	return waiters;
}

static void write_to_disk(struct work *work)
{
	struct fetch *fetch = container_of(work, struct fetch, work);
	struct cache *cache = fetch->version->cache;

	if (fetch->range.end <= fetch->version->fetched_to)
		block_cache_write_in_order(cache->disk, piece_disk_key(fetch->version),
					   &fetch->piece);
	else
		block_cache_write(cache->disk, piece_disk_key(fetch->version), &fetch->piece);
	fetch->version->disk_writes--;
	cache->disk_write_backlog -= fetch->piece.buf->len;
	destroy(fetch);
}

/*
 * The readers do not wait for the disk cache to get the data. If the disk is so slow that its queue
 * already holds half of the pool, do not cache this data on disk.
 */
static void finish(struct fetch *fetch, int result)
{
	struct cache *cache = fetch->version->cache;
	bool keep = !result && range_len(fetch->piece.range) && block_cache_enabled(cache->disk) &&
		    cache->disk_write_backlog <= cache->mem / 2;
	struct buf *buf = result ? NULL : fetch->buf;
	struct extent_waiter *waiters, *waiter, *following;

	fetch->version->disk_writes += keep;
	if (!keep) {
		buf_unpin(fetch->piece.buf);
		fetch->piece.buf = NULL;
	}
	waiters = deliver(fetch, buf);
	if (fetch->on_completion)
		fetch->on_completion->run(fetch->on_completion);
	if (keep) {
		cache->disk_write_backlog += fetch->piece.buf->len;
		fetch->work.run = write_to_disk;
		workq_add(cache->disk_writers, &fetch->work);
	} else {
		destroy(fetch);
	}
	LL_FOREACH_SAFE(waiters, waiter, following)
		waiter->done(waiter, buf, result);
}

static void fetch_done(struct store_req *req);

/* Whichever thread sends the GET, it shares the time-out of the read() that caused the fetch. */
static void submit_get(struct fetch *fetch, enum store_route route)
{
	struct store *store = fetch->version->cache->store;
	int64_t own_call_start = store_call_start();

	fetch->req = piece_begin_get(fetch->version, &fetch->piece, route);
	fetch->req.done = fetch_done;
	fetch->asked_at = clock_now();
	store_set_call_start(fetch->call_start);
	store->submit(store, &fetch->req);
	store_set_call_start(own_call_start);
}

static void set_buffer(struct fetch *fetch, struct buf *buf)
{
	fetch->buf = buf;
	fetch->piece = (struct disk_piece){ fetch->range, buf ? buf_pin(buf)->data : NULL, buf };
}

/*
 * A failed RDMA transfer may still write to its buffer, so give the retry a new buffer. Return:
 * whether there was memory for one.
 */
static bool replace_buffer(struct fetch *fetch)
{
	struct cache *cache = fetch->version->cache;
	LOCK_GUARD(&cache->lock);

	buf_unpin(fetch->piece.buf);
	buf_put(fetch->buf);
	set_buffer(fetch, memory_try_locked(cache, range_len(fetch->range)));
	return fetch->buf;
}

static bool is_awaited(const struct fetch *fetch)
{
	LOCK_GUARD(&fetch->version->lock);

	return !fetch->extent || fetch->extent->waiters;
}

/*
 * Update the measurements that size the read-ahead window. Two threads may do so at once and lose a
 * sample, which does no harm.
 */
static void record_request_time(const struct fetch *fetch)
{
	struct cache *cache = fetch->version->cache;
	uint64_t len = range_len(fetch->piece.range), time = clock_now() - fetch->asked_at;

	if (len < MIB)
		return;
	if (len >= FULL_REQUEST_MIN)
		cache->best_request_time = MIN(cache->best_request_time ?: FOREVER, (int64_t)time);
	cache->request_time = (7 * cache->request_time + time) / 8;
	if (time <= len * SEC / FAST_STORE_RATE)
		cache->fast_store = true;
}

static void fetch_done(struct store_req *req)
{
	struct fetch *fetch = container_of(req, struct fetch, req);
	int ret = piece_end_get(fetch->version, &fetch->piece, req,
				req->reply.result && is_awaited(fetch));

	if (!ret)
		record_request_time(fetch);
	if (ret == -EAGAIN && replace_buffer(fetch))
		submit_get(fetch, STORE_ROUTE_HTTP);
	else
		finish(fetch, ret);
}

static void read_disk_then_store(struct work *work)
{
	struct fetch *fetch = container_of(work, struct fetch, work);

	fetch->piece = piece_read_from_disk(fetch->version, fetch->piece.range, fetch->piece.buf);
	if (range_len(fetch->piece.range))
		submit_get(fetch, fetch->route);
	else
		finish(fetch, 0);
}

/* A fetch of the first byte begins a new pass. Later ranges may have been fetched out of turn. */
static void advance_fetched_to_locked(struct version *version, struct range range)
	REQUIRES(cache_lock)
{
	struct range rest = { range.end, version->object.size };
	uint64_t end;

	if (range.start && (range.start > version->fetched_to || range.end <= version->fetched_to))
		return;
	version->fetched_to =
		range_len(rest) && version_cached_run(version, rest, &end) ? end : range.end;
}

static void init_locked(struct fetch *fetch, struct version *version, struct range range,
			struct buf *buf) REQUIRES(cache_lock)
{
	*fetch = (struct fetch){ .version = version_get(version),
				 .range = range,
				 .route = STORE_ROUTE_BEST,
				 .call_start = store_call_start(),
				 .work.run = read_disk_then_store };
	set_buffer(fetch, buf);
	if (block_cache_enabled(version->cache->disk))
		advance_fetched_to_locked(version, range);
	version->unread = true;
	version->cache->fetches++;
}

/* Return: the uncached bytes of @plan around the one that it needs; none if that is cached. */
static struct range find_gap(struct version *version, struct fetch_plan plan)
{
	LOCK_GUARD(&version->lock);
	struct range gap = plan.range;

	for (struct cached_extent *extent;
	     range_len(gap) && (extent = cached_extent_find_locked(version, gap));) {
		if (extent->range.end <= plan.needed)
			gap.start = extent->range.end;
		else if (extent->range.start > plan.needed)
			gap.end = extent->range.start;
		else
			gap.end = gap.start;
	}
	return gap;
}

/* Holding the cache's lock keeps others from filling the gap while memory is found for it. */
int64_t fetch_prepare(struct version *version, struct fetch_plan plan, struct fetch **queue)
{
	LOCK_GUARD(&version->cache->lock);
	struct range gap = find_gap(version, plan);
	struct cached_extent *extent = NULL;
	struct fetch *fetch;
	struct buf *buf;

	if (!range_len(gap))
		return 0;
	buf = plan.is_readahead ? memory_try_readahead_locked(version->cache, range_len(gap))
				: memory_try_locked(version->cache, range_len(gap));
	if (!buf)
		return -EAGAIN;
	fetch = malloc(sizeof(*fetch));
	if (fetch) {
		LOCK(&version->lock);
		extent = cached_extent_add_locked(version, gap,
						  MIN(plan.expected, gap.end - plan.needed));
		UNLOCK(&version->lock);
	}
	if (!extent) {
		if (plan.is_readahead)
			memory_readahead_ended_locked(version->cache, range_len(gap));
		buf_put(buf);
		free(fetch);
		return -EAGAIN;
	}
	init_locked(fetch, version, gap, buf);
	fetch->extent = extent;
	fetch->is_readahead = plan.is_readahead;
	LL_APPEND(*queue, fetch);
	return range_len(gap);
}

void fetch_on_completion(struct fetch *fetch, struct work *on_completion)
{
	fetch->on_completion = on_completion;
}

void fetch_start(struct fetch *queue)
{
	struct fetch *fetch, *following;

	LL_FOREACH_SAFE(queue, fetch, following) {
		struct cache *cache = fetch->version->cache;

		if (block_cache_enabled(cache->disk))
			workq_add(cache->disk_readers, &fetch->work);
		else
			submit_get(fetch, fetch->route);
	}
}

int fetch_unshared(struct version *version, struct range range, struct buf *buf,
		   enum store_route route, int64_t call_start, struct extent_waiter *waiter)
{
	struct fetch *fetch = malloc(sizeof(*fetch));

	if (!fetch) {
		buf_put(buf);
		return -ENOMEM;
	}
	LOCK(&version->cache->lock);
	init_locked(fetch, version, range, buf);
	UNLOCK(&version->cache->lock);
	fetch->route = route;
	fetch->call_start = call_start;
	fetch->waiter = waiter;
	waiter->next = NULL;
	fetch_start(fetch);
	return 0;
}
