#include "fetch.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/thread.h"
#include "disk/block_cache.h"

/* It holds a reference to the version, and counts among the cache's fetches. */
struct fetch {
	struct version *version;
	struct span *span;	 /* until it is settled */
	struct disk_piece piece; /* what the store is asked for, and then the disk to keep */
	struct store_req req;
	int64_t call_start; /* of the read that it was made for */
	int64_t asked_at;
	struct work work, *then;
	struct fetch *next;
};

uint64_t fetch_grain(const struct cache *cache)
{
	return block_cache_enabled(cache->disk) ? CACHE_BLOCK_SIZE : STREAM_GRAIN;
}

bool fetch_is_backed_up(const struct cache *cache)
{
	return cache->unshelved > cache->mem / 4;
}

static struct block_cache_key name_of(const struct version *version)
{
	return (struct block_cache_key){ version->key, &version->object };
}

bool fetch_is_shelved(struct version *version, struct range range)
{
	return block_cache_has(version->cache->disk, name_of(version), range);
}

/* @buf is pinned, and is for @range. Return: the piece of it that the disk could not fill. */
static struct disk_piece read_shelf(struct version *version, struct range range, struct buf *buf)
{
	struct disk *disk = version->cache->disk;
	struct disk_piece piece = { range, buf->data, buf };

	if (block_cache_enabled(disk))
		piece.range = block_cache_read(disk, name_of(version), &piece);
	if (range_len(piece.range))
		piece.data += piece.range.start - range.start;
	return piece;
}

/* The caller returns the extent, if the piece has one. */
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

static int end_request(struct version *version, const struct disk_piece *piece,
		       struct store_req *req, bool awaited)
{
	int ret = req->reply.result;

	if (piece->buf)
		buf_return(piece->buf, &req->data, req->reply.exposed);
	if (awaited && ret != -EAGAIN) /* read-ahead may fail in silence */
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

int fetch_plain(struct version *version, struct range range, char *out)
{
	return get_and_wait(version, &(struct disk_piece){ range, out, NULL }, STORE_ROUTE_HTTP);
}

static int fill_alone(struct version *version, struct range range, struct buf *buf,
		      enum store_route route, bool must_keep)
{
	struct disk *disk = version->cache->disk;
	struct disk_piece piece = read_shelf(version, range, buf);
	int ret;

	if (!range_len(piece.range))
		return 0;
	ret = get_and_wait(version, &piece, route);
	if (ret || !block_cache_enabled(disk))
		return ret;
	ret = block_cache_write(disk, name_of(version), &piece);
	return must_keep ? ret : 0;
}

int fetch_alone(struct version *version, struct range range, bool must_keep, struct buf **out)
{
	int ret = -EAGAIN;

	for (enum store_route route = STORE_ROUTE_BEST; ret == -EAGAIN; route = STORE_ROUTE_HTTP) {
		ret = memory_take_pinned(version->cache, range_len(range), out);
		if (ret)
			return ret;
		ret = fill_alone(version, range, *out, route, must_keep);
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

static void settle(struct fetch *fetch, int result)
{
	LOCK_GUARD(&fetch->version->cache->lock);

	span_settle_locked(fetch->span, result);
	span_release_locked(fetch->span);
}

static void shelve(struct work *work)
{
	struct fetch *fetch = container_of(work, struct fetch, work);
	struct cache *cache = fetch->version->cache;

	block_cache_write(cache->disk, name_of(fetch->version), &fetch->piece);
	cache->unshelved -= fetch->piece.buf->len;
	destroy(fetch);
}

/* Readers have the bytes before the disk does. A disk that is hopelessly slow goes without. */
static void finish(struct fetch *fetch, int result)
{
	struct cache *cache = fetch->version->cache;
	bool keep = !result && range_len(fetch->piece.range) && block_cache_enabled(cache->disk) &&
		    cache->unshelved <= cache->mem / 2;

	if (!keep) {
		buf_unpin(fetch->piece.buf);
		fetch->piece.buf = NULL;
	}
	settle(fetch, result);
	if (fetch->then)
		fetch->then->run(fetch->then);
	if (!keep) {
		destroy(fetch);
		return;
	}
	cache->unshelved += fetch->piece.buf->len;
	fetch->work.run = shelve;
	workq_add(cache->shelvers, &fetch->work);
}

static void fetch_done(struct store_req *req);

static void ask_store(struct fetch *fetch, enum store_route route)
{
	struct store *store = fetch->version->cache->store;

	fetch->req = get_request(fetch->version, &fetch->piece, route);
	fetch->req.done = fetch_done;
	fetch->asked_at = clock_now();
	store->submit(store, &fetch->req);
}

static void take_extent(struct fetch *fetch)
{
	struct buf *buf = fetch->span->buf;

	fetch->piece = (struct disk_piece){ fetch->span->range, buf_pin(buf)->data, buf };
}

/* After a token has failed, its extent is of no more use. Return: whether there is another. */
static bool change_extent(struct fetch *fetch)
{
	struct cache *cache = fetch->version->cache;
	struct span *span = fetch->span;
	LOCK_GUARD(&cache->lock);

	buf_unpin(fetch->piece.buf);
	fetch->piece.buf = NULL;
	buf_put(span->buf);
	span->buf = memory_try_locked(cache, range_len(span->range));
	if (span->buf)
		take_extent(fetch);
	return span->buf;
}

static bool is_awaited(struct span *span)
{
	LOCK_GUARD(&span->version->cache->lock);

	return span->users > 1;
}

/* A sample that is lost to a race does no harm. */
static void note_time(const struct fetch *fetch)
{
	struct cache *cache = fetch->version->cache;
	uint64_t len = range_len(fetch->piece.range), time = clock_now() - fetch->asked_at;

	if (len < MIB)
		return;
	cache->request_time = (7 * cache->request_time + time) / 8;
	if (time <= len * SEC / STREAM_SWIFT_RATE)
		cache->swift = true;
}

static void fetch_done(struct store_req *req)
{
	struct fetch *fetch = container_of(req, struct fetch, req);
	int ret = end_request(fetch->version, &fetch->piece, req,
			      req->reply.result && is_awaited(fetch->span));

	if (!ret)
		note_time(fetch);
	if (ret == -EAGAIN && change_extent(fetch))
		ask_store(fetch, STORE_ROUTE_HTTP);
	else
		finish(fetch, ret);
}

static void ask_disk(struct work *work)
{
	struct fetch *fetch = container_of(work, struct fetch, work);

	fetch->piece = read_shelf(fetch->version, fetch->piece.range, fetch->piece.buf);
	store_set_call_start(fetch->call_start);
	if (range_len(fetch->piece.range))
		ask_store(fetch, STORE_ROUTE_BEST);
	else
		finish(fetch, 0);
	store_set_call_start(0);
}

struct span *fetch_prepare_locked(struct version *version, struct range range, struct fetch **queue)
{
	struct cache *cache = version->cache;
	struct fetch *fetch;
	struct span *span;
	struct buf *buf;

	span = span_first_locked(version, range);
	if (span)
		range.end = span->range.start;
	fetch = malloc(sizeof(*fetch));
	buf = fetch ? memory_try_locked(cache, range_len(range)) : NULL;
	span = buf ? span_add_locked(version, range, buf) : NULL;
	if (!span) {
		free(fetch);
		return NULL;
	}
	*fetch = (struct fetch){ .version = version,
				 .span = span,
				 .call_start = store_call_start(),
				 .work.run = ask_disk };
	take_extent(fetch);
	LL_APPEND(*queue, fetch);
	version->unread = true;
	version->refs++;
	cache->fetches++;
	return span;
}

void fetch_then(struct fetch *fetch, struct work *then)
{
	fetch->then = then;
}

void fetch_start(struct fetch *queue)
{
	struct fetch *fetch, *following;

	LL_FOREACH_SAFE(queue, fetch, following) {
		struct cache *cache = fetch->version->cache;

		if (block_cache_enabled(cache->disk))
			workq_add(cache->disk_readers, &fetch->work);
		else
			ask_store(fetch, STORE_ROUTE_BEST);
	}
}
