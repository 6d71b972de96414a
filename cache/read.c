/*
 * Reading a version.
 *
 * The shared path finds or starts spans, and lends out their pages. It never waits for memory,
 * since a reader may already hold some. Where it cannot go on for want of memory, the reader lets
 * go of everything and fetches just its own bytes by HTTP.
 */
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/thread.h"
#include "span.h"
#include "version.h"

struct fetch {
	struct store_req req;
	struct span *span;
	struct fetch *next;
};

static struct store_req get_request(struct version *version, struct range range,
				    struct fabric_window data)
{
	return (struct store_req){
		.op = STORE_GET,
		.key = version->key,
		.data = data,
		.offset = range.start,
		.size = version->object.size,
		.if_match = version->object.etag,
	};
}

static int get_result(struct version *version, const struct store_req *req)
{
	if (req->reply.result != -ESTALE && req->reply.result != -ENOENT)
		return req->reply.result;
	version->gone = true;
	return -ESTALE;
}

static bool is_awaited(struct span *span)
{
	LOCK_GUARD(&span->version->cache->lock);

	return span->users > 1;
}

static bool change_extent(struct span *span)
{
	struct cache *cache = span->version->cache;
	LOCK_GUARD(&cache->lock);

	buf_put(span->buf);
	span->buf = memory_try_locked(cache, range_len(span->range));
	return span->buf;
}

/* After a token has failed: once more, by HTTP, into memory that the token does not name. */
static bool fetch_again(struct fetch *fetch)
{
	struct store *store = fetch->span->version->cache->store;
	struct store_req *req = &fetch->req;

	if (!change_extent(fetch->span))
		return false;
	store_req_fini(req);
	req->route = STORE_ROUTE_HTTP;
	req->data = buf_lend(fetch->span->buf, req->data.len);
	store->submit(store, req);
	return true;
}

static void fetch_done(struct store_req *req)
{
	struct fetch *fetch = container_of(req, struct fetch, req);
	struct span *span = fetch->span;
	struct version *version = span->version;
	struct cache *cache = version->cache;
	int ret = get_result(version, req);

	buf_return(span->buf, &req->data, req->reply.exposed);
	if (ret == -EAGAIN && fetch_again(fetch))
		return;
	if (ret && ret != -EAGAIN && is_awaited(span)) /* read-ahead may fail in silence */
		store_report(req);
	store_req_fini(req);
	free(fetch);

	LOCK_GUARD(&cache->lock);
	span_settle_locked(span, ret);
	span_release_locked(span);
	version_put_locked(version);
	cache->fetches--;
	event_signal(&cache->changed);
}

/* Make a span of @range, which starts in a hole, or of as much as lies before the next span. */
static struct span *prepare_fetch_locked(struct version *version, struct range range,
					 struct fetch **queue)
{
	struct cache *cache = version->cache;
	struct fetch *fetch;
	struct span *span;
	struct buf *buf;

	while ((span = span_find_locked(version, range)))
		range.end = span->range.start;
	fetch = malloc(sizeof(*fetch));
	buf = fetch ? memory_try_locked(cache, range_len(range)) : NULL;
	span = buf ? span_add_locked(version, range, buf) : NULL;
	if (!span) {
		free(fetch);
		return NULL;
	}
	fetch->req = get_request(version, range, buf_lend(buf, range_len(range)));
	fetch->req.done = fetch_done;
	fetch->span = span;
	LL_APPEND(*queue, fetch);
	version->refs++;
	cache->fetches++;
	return span;
}

/* Lets go of the lock meanwhile. */
static void submit_locked(struct cache *cache, struct fetch *queue)
{
	struct fetch *fetch, *following;

	if (!queue)
		return;
	pthread_mutex_unlock(&cache->lock);
	LL_FOREACH_SAFE(queue, fetch, following)
		cache->store->submit(cache->store, &fetch->req);
	pthread_mutex_lock(&cache->lock);
}

static struct span *span_at_locked(struct version *version, uint64_t off)
{
	return span_find_locked(version, (struct range){ off, off + 1 });
}

static void read_ahead_locked(struct version *version, struct stream *stream, struct fetch **queue)
{
	while (!version->gone) {
		struct range range = stream_next_ahead(stream, version->object.size);
		struct span *span;

		if (!range_len(range))
			return;
		span = span_at_locked(version, range.start);
		if (!span)
			span = prepare_fetch_locked(version, range, queue);
		if (!span)
			return;
		stream->ahead = span->range.end;
	}
}

/*
 * An object that the pool cannot keep would only push out all else, and touch every page of it.
 * Its stream reuses its own few extents instead.
 */
static void drop_behind_locked(struct version *version, struct stream *stream)
{
	uint64_t passed = stream_passed(stream);

	while (stream->behind < passed) {
		struct span *span = span_at_locked(version, stream->behind);

		if (span && span->range.end > passed)
			return;
		stream->behind = span ? span->range.end : passed;
		if (span && !span->users)
			span_drop_locked(span);
	}
}

static void count_stream_locked(struct cache *cache, struct stream *stream, bool counted)
{
	cache->streams = cache->streams - stream->counted + counted;
	stream->counted = counted;
}

/* The streams share half the pool. */
static void advance_locked(struct version *version, struct reader *reader, struct range range)
{
	struct cache *cache = version->cache;
	struct stream *stream = &reader->stream;
	uint64_t share = cache->mem / 2 / (cache->streams + !stream->counted);

	stream_advance(stream, range, MIN(share, STREAM_WINDOW_MAX));
	stream->token_limit = cache->store->token_limit(cache->store, STORE_GET);
	count_stream_locked(cache, stream, stream->window && stream->next < version->object.size);
	if (reader->alone && version->object.size > cache->mem / 2)
		drop_behind_locked(version, stream);
}

void reader_fini(struct cache *cache, struct reader *reader)
{
	LOCK_GUARD(&cache->lock);

	count_stream_locked(cache, &reader->stream, false);
}

/* Add the first piece of @range to @view, and move its start past it. */
static int view_piece_locked(struct version *version, struct stream *stream, struct range *range,
			     struct file_view *view)
{
	struct span *span = span_at_locked(version, range->start);
	struct fetch *queue = NULL;
	int ret;

	if (!span && version->gone)
		return -ESTALE;
	if (!span) {
		span = prepare_fetch_locked(
			version, stream_demand(stream, *range, version->object.size), &queue);
		stream->ahead = 0; /* what was read ahead may have been lost as well */
	}
	if (!span)
		return -EAGAIN;
	span_hold_locked(span);
	read_ahead_locked(version, stream, &queue);
	submit_locked(version->cache, queue);
	while (span->state == -EINPROGRESS)
		pthread_cond_wait(&version->settled, &version->cache->lock);
	ret = span->state;
	if (!ret) {
		uint64_t end = MIN(range->end, span->range.end);

		view_add(view, span->buf, range->start - span->range.start, end - range->start);
		range->start = end;
	}
	span_release_locked(span);
	return ret;
}

/* Return: -EAGAIN if the caller has to fetch for itself. On failure the view is empty. */
static int view_shared(struct version *version, struct reader *reader, struct range range,
		       struct file_view *view)
{
	LOCK_GUARD(&version->cache->lock);
	int ret = 0;

	view->count = 0;
	advance_locked(version, reader, range);
	while (range_len(range) && !ret)
		ret = view->count < FILE_VIEW_PIECES
			      ? view_piece_locked(version, &reader->stream, &range, view)
			      : -EAGAIN;
	if (ret)
		file_view_release(view);
	return ret;
}

static int fetch_own(struct version *version, struct range range, char *out)
{
	struct fabric_window data = { .addr = out, .len = range_len(range) };
	struct store_req req = get_request(version, range, data);
	int ret;

	req.route = STORE_ROUTE_HTTP;
	store_call(version->cache->store, &req);
	store_report(&req);
	ret = get_result(version, &req);
	store_req_fini(&req);
	return ret;
}

int view_alloc(struct cache *cache, size_t len, struct file_view *view)
{
	struct buf *buf;
	int ret = memory_take(cache, len, &buf);

	if (ret)
		return ret;
	view_add(view, buf, 0, len);
	buf_put(buf);
	return 0;
}

int version_read(struct version *version, struct reader *reader, struct range range,
		 struct file_view *view)
{
	int ret = view_shared(version, reader, range, view);

	if (ret != -EAGAIN)
		return ret;
	ret = view_alloc(version->cache, range_len(range), view);
	if (!ret)
		ret = fetch_own(version, range, view->pieces[0].iov_base);
	if (ret)
		file_view_release(view);
	return ret;
}

int version_copy(struct version *version, struct reader *reader, struct range range, char *out)
{
	while (range_len(range)) {
		struct range step = { range.start, MIN(range.end, range.start + MIB) };
		struct file_view view;
		int ret = view_shared(version, reader, step, &view);

		if (ret)
			return ret == -EAGAIN ? fetch_own(version, range, out) : ret;
		for (unsigned i = 0; i < view.count; i++)
			out = mempcpy(out, view.pieces[i].iov_base, view.pieces[i].iov_len);
		file_view_release(&view);
		range.start = step.end;
	}
	return 0;
}

void file_view_release(struct file_view *view)
{
	while (view->count)
		buf_unpin(view->bufs[--view->count]);
}
