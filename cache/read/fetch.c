#include "fetch.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/thread.h"
#include "disk/block_cache.h"
#include "memory/budget.h"
#include "readahead.h"

/* One asynchronous fetch. It holds a reference to its version, and is counted in cache->fetches. */
struct fetch {
	struct version *version;
	struct cached_extent *extent; /* valid until complete_extent() */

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
	if (range_len(piece.range))
		piece.data += piece.range.start - range.start;
	return piece;
}

/*
 * Build the GET for @piece. If @piece lies in a pool extent, the extent is lent to the request with
 * buf_lend(), and end_request() takes it back.
 */
static struct store_req get_request(struct version *version, const struct disk_piece *piece,
				    enum store_route route)
{
	struct store_req req = {
		.op = STORE_GET,
		.key = version->key,
		.route = route,
		.offset = piece->range.start,
		.size = version->object.size,
		.if_match = version->object.etag,
	};

	if (piece->buf)
		req.data = buf_lend(piece->buf, 0);
	req.data.addr = piece->data;
	req.data.len = range_len(piece->range);
	return req;
}

/*
 * Finish a GET, and free its reply. Return: its result, which is -ESTALE if the store no longer has
 * this version.
 */
static int end_request(struct version *version, const struct disk_piece *piece,
		       struct store_req *req, bool awaited)
{
	int ret = req->reply.result;

	if (piece->buf)
		buf_return(piece->buf, &req->data, req->reply.exposed);
	/* A failed read-ahead that nobody is waiting for is not worth a line in the log. */
	if (awaited && ret != -EAGAIN)
		store_report(req);
	if (!ret && req->data.len == req->size) {
		LOCK_GUARD(&version->cache->lock);
		fields_move(&version->meta, &req->reply.meta);
		version->has_meta = true;
		version->meta_time = req->reply.object.mtime;
	}
	store_req_fini(req);
	if (ret != -ESTALE && ret != -ENOENT)
		return ret;
	version->gone = true;
	return -ESTALE;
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
	return get_and_wait(version, &(struct disk_piece){ range, out, NULL }, STORE_ROUTE_HTTP);
}

static int fill_unshared(struct version *version, struct range range, struct buf *buf,
			 enum store_route route, bool must_keep)
{
	struct disk *disk = version->cache->disk;
	struct disk_piece piece = read_from_disk(version, range, buf);
	int ret;

	if (!range_len(piece.range))
		return 0;
	ret = get_and_wait(version, &piece, route);
	if (ret || !block_cache_enabled(disk))
		return ret;
	ret = block_cache_write(disk, disk_key(version), &piece);
	return must_keep ? ret : 0;
}

int fetch_unshared(struct version *version, struct range range, bool must_keep, struct buf **out)
{
	int ret = -EAGAIN;

	for (enum store_route route = STORE_ROUTE_BEST; ret == -EAGAIN; route = STORE_ROUTE_HTTP) {
		ret = memory_take_pinned(version->cache, range_len(range), out);
		if (ret)
			return ret;
		ret = fill_unshared(version, range, *out, route, must_keep);
		if (ret)
			buf_unpin(*out);
	}
	return ret;
}

static void destroy(struct fetch *fetch)
{
	struct cache *cache = fetch->version->cache;

	buf_unpin(fetch->piece.buf);

	LOCK_GUARD(&cache->lock);
	version_put_locked(fetch->version);
	free(fetch);
	cache->fetches--;
	event_signal(&cache->changed);
}

static void complete_extent(struct fetch *fetch, int result)
{
	LOCK_GUARD(&fetch->version->cache->lock);

	cached_extent_complete_locked(fetch->extent, result);
	cached_extent_release_locked(fetch->extent);
}

static void write_to_disk(struct work *work)
{
	struct fetch *fetch = container_of(work, struct fetch, work);
	struct cache *cache = fetch->version->cache;

	block_cache_write(cache->disk, disk_key(fetch->version), &fetch->piece);
	cache->disk_write_backlog -= fetch->piece.buf->len;
	destroy(fetch);
}

/*
 * Hand the data to the readers first, and only then queue it for the disk cache. If the disk is so
 * slow that its queue already holds half of the pool, do not cache this data on disk.
 */
static void finish(struct fetch *fetch, int result)
{
	struct cache *cache = fetch->version->cache;
	bool keep = !result && range_len(fetch->piece.range) && block_cache_enabled(cache->disk) &&
		    cache->disk_write_backlog <= cache->mem / 2;

	if (!keep) {
		buf_unpin(fetch->piece.buf);
		fetch->piece.buf = NULL;
	}
	complete_extent(fetch, result);
	if (fetch->on_completion)
		fetch->on_completion->run(fetch->on_completion);
	if (!keep) {
		destroy(fetch);
		return;
	}
	cache->disk_write_backlog += fetch->piece.buf->len;
	fetch->work.run = write_to_disk;
	workq_add(cache->disk_writers, &fetch->work);
}

static void fetch_done(struct store_req *req);

static void submit_get(struct fetch *fetch, enum store_route route)
{
	struct store *store = fetch->version->cache->store;

	fetch->req = get_request(fetch->version, &fetch->piece, route);
	fetch->req.done = fetch_done;
	fetch->asked_at = clock_now();
	store->submit(store, &fetch->req);
}

static void pin_extent(struct fetch *fetch)
{
	struct buf *buf = fetch->extent->buf;

	fetch->piece = (struct disk_piece){ fetch->extent->range, buf_pin(buf)->data, buf };
}

/*
 * A failed RDMA transfer may still write to its buffer, so give the retry a new buffer. Return:
 * whether there was memory for one.
 */
static bool replace_extent(struct fetch *fetch)
{
	struct cache *cache = fetch->version->cache;
	struct cached_extent *extent = fetch->extent;
	LOCK_GUARD(&cache->lock);

	buf_unpin(fetch->piece.buf);
	fetch->piece.buf = NULL;
	buf_put(extent->buf);
	extent->buf = memory_try_locked(cache, range_len(extent->range));
	if (extent->buf)
		pin_extent(fetch);
	return extent->buf;
}

static bool is_awaited(struct cached_extent *extent)
{
	LOCK_GUARD(&extent->version->cache->lock);

	return extent->users > 1;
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
	cache->request_time = (7 * cache->request_time + time) / 8;
	if (time <= len * SEC / FAST_STORE_RATE)
		cache->fast_store = true;
}

static void fetch_done(struct store_req *req)
{
	struct fetch *fetch = container_of(req, struct fetch, req);
	int ret = end_request(fetch->version, &fetch->piece, req,
			      req->reply.result && is_awaited(fetch->extent));

	if (!ret)
		record_request_time(fetch);
	if (ret == -EAGAIN && replace_extent(fetch))
		submit_get(fetch, STORE_ROUTE_HTTP);
	else
		finish(fetch, ret);
}

static void read_disk_then_store(struct work *work)
{
	struct fetch *fetch = container_of(work, struct fetch, work);

	fetch->piece = read_from_disk(fetch->version, fetch->piece.range, fetch->piece.buf);
	store_set_call_start(fetch->call_start);
	if (range_len(fetch->piece.range))
		submit_get(fetch, STORE_ROUTE_BEST);
	else
		finish(fetch, 0);
	store_set_call_start(0);
}

struct cached_extent *fetch_prepare_locked(struct version *version, struct range range,
					   struct fetch **queue)
{
	struct cache *cache = version->cache;
	struct fetch *fetch;
	struct cached_extent *extent;
	struct buf *buf;

	extent = cached_extent_first_locked(version, range);
	if (extent)
		range.end = extent->range.start;
	fetch = malloc(sizeof(*fetch));
	buf = fetch ? memory_try_locked(cache, range_len(range)) : NULL;
	extent = buf ? cached_extent_add_locked(version, range, buf) : NULL;
	if (!extent) {
		free(fetch);
		return NULL;
	}
	*fetch = (struct fetch){ .version = version,
				 .extent = extent,
				 .call_start = store_call_start(),
				 .work.run = read_disk_then_store };
	pin_extent(fetch);
	LL_APPEND(*queue, fetch);
	version->unread = true;
	version->refs++;
	cache->fetches++;
	return extent;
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
			submit_get(fetch, STORE_ROUTE_BEST);
	}
}
