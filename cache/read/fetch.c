#include "fetch.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/thread.h"
#include "disk/block_cache.h"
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

static struct block_cache_key disk_key(const struct version *version)
{
	return (struct block_cache_key){ version->key, &version->object };
}

bool fetch_is_on_disk(struct version *version, struct range range)
{
	return block_cache_has(version->cache->disk, disk_key(version), range);
}

/*
 * Look for the blocks of @piece under the name of the earlier version that @version has inherited
 * them from. Return: as block_cache_read().
 */
static struct range read_inherited(const struct version *version, struct disk_piece piece)
{
	uint64_t size = version->cached_as->size;
	uint64_t shared = size == version->object.size ? size : align_down(size, CACHE_BLOCK_SIZE);
	struct range missing = { MAX(piece.range.start, MIN(piece.range.end, shared)),
				 piece.range.end };

	piece.range.end = missing.start;
	if (range_len(piece.range))
		range_widen(&missing, block_cache_read(version->cache->disk,
						       (struct block_cache_key){
							       version->key, version->cached_as },
						       &piece));
	return missing;
}

/*
 * Read the object's bytes @range from the disk cache into @buf, which must be pinned. Return: the
 * piece that the disk cache lacked, which has to come from the store.
 */
static struct disk_piece read_from_disk(struct version *version, struct range range,
					struct buf *buf)
{
	struct disk *disk = version->cache->disk;
	struct disk_piece piece = { range, buf->data, buf };

	if (block_cache_enabled(disk))
		piece.range = block_cache_read(disk, disk_key(version), &piece);
	if (block_cache_enabled(disk) && version->cached_as && range_len(piece.range))
		piece.range = read_inherited(
			version,
			(struct disk_piece){ piece.range,
					     buf->data + (piece.range.start - range.start), buf });
	if (range_len(piece.range))
		piece.data += piece.range.start - range.start;
	return piece;
}

/*
 * The version's ID is used only once the key holds something else. So keys that may not read by ID
 * still read current objects, and a replacement does not go unnoticed. If-Match stays, since the ID
 * "null" passes from one object to the next.
 */
struct store_req fetch_request(const struct version *version, uint64_t offset,
			       enum store_route route)
{
	return (struct store_req){
		.op = STORE_GET,
		.key = version->key,
		.route = route,
		.offset = offset,
		.size = version->object.size,
		.if_match = version->object.etag,
		.version = version->gone ? version->id : NULL,
	};
}

int fetch_result(struct version *version, const struct store_req *req)
{
	int ret = req->reply.result;

	if (!ret)
		version_learn_id(version, req->reply.version);
	if (!ret || ret == -EAGAIN || req->reply.expired)
		return ret;
	/* Stores refuse an ID in many ways, and all leave the file as stale as it is without one.
	 */
	if (req->version)
		return -ESTALE;
	if (ret != -ESTALE && ret != -ENOENT)
		return ret;
	version->gone = true;
	return version->id ? -EAGAIN : -ESTALE;
}

/*
 * Build the GET for @piece, which the caller must submit. If @piece lies in a pool extent, the
 * extent is lent to the request with buf_lend(), and end_request() takes it back.
 */
static struct store_req get_request(struct version *version, const struct disk_piece *piece,
				    enum store_route route)
{
	struct store_req req = fetch_request(version, piece->range.start, route);

	memory_transfer_begin(version->cache);
	if (piece->buf)
		req.data = buf_lend(piece->buf, 0);
	req.data.addr = piece->data;
	req.data.len = range_len(piece->range);
	return req;
}

/* Finish a GET, and free its reply. Return: the same as fetch_result(). */
static int end_request(struct version *version, const struct disk_piece *piece,
		       struct store_req *req, bool awaited)
{
	int ret = fetch_result(version, req);

	memory_transfer_end(version->cache);
	if (piece->buf)
		buf_return(piece->buf, &req->data, req->reply.exposed);
	/*
	 * A failed read-ahead that nobody is waiting for is not worth a line in the log. Nor is a
	 * replaced object, which the file may yet follow, or a refusal that an open does not pass
	 * on.
	 */
	if (awaited && ret != -EAGAIN && ret != -ESTALE &&
	    !(version->open_waited && ret == -EACCES))
		store_report(req);
	if (!ret && req->data.len == req->size) {
		LOCK_GUARD(&version->lock);
		fields_move(&version->meta, &req->reply.meta);
		version->has_meta = true;
		version->meta_time = req->reply.object.mtime;
	}
	store_req_fini(req);
	return ret;
}

static int get_and_wait(struct version *version, const struct disk_piece *piece,
			enum store_route route)
{
	struct store_req req = get_request(version, piece, route);

	store_call(version->cache->store, &req);
	return end_request(version, piece, &req, true);
}

int fetch_by_http(struct version *version, struct range range, char *out)
{
	struct disk_piece piece = { range, out, NULL };
	int ret = get_and_wait(version, &piece, STORE_ROUTE_HTTP);

	return ret == -EAGAIN ? get_and_wait(version, &piece, STORE_ROUTE_HTTP) : ret;
}

static int copy_to_disk(struct version *version, struct range range, struct buf *buf,
			enum store_route route)
{
	struct disk_piece piece = read_from_disk(version, range, buf);

	if (!range_len(piece.range))
		return 0;
	return get_and_wait(version, &piece, route)
		       ?: block_cache_write_in_order(version->cache->disk, disk_key(version),
						     &piece);
}

int fetch_to_disk(struct version *version, struct range range)
{
	int ret = -EAGAIN;

	for (enum store_route route = STORE_ROUTE_BEST; ret == -EAGAIN; route = STORE_ROUTE_HTTP) {
		struct buf *buf;

		ret = memory_take_pinned(version->cache, range_len(range), &buf);
		if (ret)
			return ret;
		ret = copy_to_disk(version, range, buf, route);
		buf_unpin(buf);
	}
	return ret;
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
		block_cache_write_in_order(cache->disk, disk_key(fetch->version), &fetch->piece);
	else
		block_cache_write(cache->disk, disk_key(fetch->version), &fetch->piece);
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

	fetch->req = get_request(fetch->version, &fetch->piece, route);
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
	int ret = end_request(fetch->version, &fetch->piece, req,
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

	fetch->piece = read_from_disk(fetch->version, fetch->piece.range, fetch->piece.buf);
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
