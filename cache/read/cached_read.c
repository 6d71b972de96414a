/*
 * Reading a version.
 *
 * The shared path finds or starts spans, and lends out their pages. It never waits for memory,
 * since a reader may already hold some. Where it cannot go on for want of memory, the reader lets
 * go of everything and fetches just its own bytes.
 */
#include <string.h>

#include "base/thread.h"
#include "disk/block_cache.h"
#include "fetch.h"

/* Lets go of the lock meanwhile. */
static void submit_locked(struct cache *cache, struct fetch *queue)
{
	if (!queue)
		return;
	pthread_mutex_unlock(&cache->lock);
	fetch_start(queue);
	pthread_mutex_lock(&cache->lock);
}

static struct span *span_at_locked(struct version *version, uint64_t off)
{
	return span_find_locked(version, (struct range){ off, off + 1 });
}

static uint64_t horizon(const struct version *version, const struct reader *reader)
{
	return reader->limit ? MIN(reader->limit, version->object.size) : version->object.size;
}

/* Start @range after whatever is held of it before @off, which is in a hole. */
static struct range from_hole_locked(struct version *version, struct range range, uint64_t off)
{
	for (struct span *span;
	     range.start < off &&
	     (span = span_find_locked(version, (struct range){ range.start, off }));)
		range.start = span->range.end;
	return range;
}

static void read_ahead_locked(struct version *version, struct stream *stream, uint64_t end,
			      struct fetch **queue)
{
	while (!version->gone && !fetch_is_backed_up(version->cache)) {
		struct range range = stream_next_ahead(stream, end);
		struct span *span;

		if (!range_len(range))
			return;
		span = span_at_locked(version, range.start);
		if (!span)
			span = fetch_prepare_locked(version, range, queue);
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

static void count_reader_locked(struct cache *cache, struct reader *reader, bool counted)
{
	cache->readers_ahead = cache->readers_ahead - reader->counted + counted;
	reader->counted = counted;
}

/* The readers share half the pool, and a reader's streams its share. */
static struct stream *advance_locked(struct version *version, struct reader *reader,
				     struct range range)
{
	struct cache *cache = version->cache;
	uint64_t size = version->object.size;
	uint64_t share = cache->mem / 2 / (cache->readers_ahead + !reader->counted) /
			 MAX(streams_active(&reader->streams, size), 1);
	struct stream *stream = streams_advance(&reader->streams, range,
						MIN(share, stream_window_for(cache->request_time)));

	stream->swift = cache->swift;
	stream->grain = fetch_grain(cache);
	stream->token_limit = cache->store->token_limit(cache->store, STORE_GET);
	count_reader_locked(cache, reader, streams_active(&reader->streams, size));
	if (reader->alone && size > cache->mem / 2)
		drop_behind_locked(version, stream);
	return stream;
}

void reader_fini(struct cache *cache, struct reader *reader)
{
	LOCK_GUARD(&cache->lock);

	count_reader_locked(cache, reader, false);
}

/* Add the first piece of @range to @view, and move its start past it. Fetch nothing past @end. */
static int view_piece_locked(struct version *version, struct stream *stream, uint64_t end,
			     struct range *range, struct file_view *view)
{
	struct span *span = span_at_locked(version, range->start);
	struct fetch *queue = NULL;
	int ret;

	if (!span && version->gone && !block_cache_enabled(version->cache->disk))
		return -ESTALE;
	if (!span) {
		struct range demand = stream_demand(stream, *range, end);

		span = fetch_prepare_locked(
			version, from_hole_locked(version, demand, range->start), &queue);
		stream->ahead = 0; /* what was read ahead may have been lost as well */
	}
	if (!span)
		return -EAGAIN;
	span_hold_locked(span);
	read_ahead_locked(version, stream, end, &queue);
	view->awaited |= span->state == -EINPROGRESS;
	submit_locked(version->cache, queue);
	while (span->state == -EINPROGRESS)
		pthread_cond_wait(&version->settled, &version->cache->lock);
	ret = span->state;
	if (!ret) {
		uint64_t len = MIN(range->end, span->range.end) - range->start;

		view_add(view, span->buf, range->start - span->range.start, len);
		range->start += len;
	}
	span_release_locked(span);
	return ret;
}

/* Return: -EAGAIN if the caller has to fetch for itself. On failure the view is empty. */
static int view_shared(struct version *version, struct reader *reader, struct range range,
		       struct file_view *view)
{
	LOCK_GUARD(&version->cache->lock);
	struct stream *stream = advance_locked(version, reader, range);
	uint64_t end = horizon(version, reader);
	int ret = 0;

	view->count = 0;
	view->awaited = false;
	while (range_len(range) && !ret)
		ret = view->count < FILE_VIEW_PIECES
			      ? view_piece_locked(version, stream, end, &range, view)
			      : -EAGAIN;
	if (ret)
		file_view_release(view);
	return ret;
}

int version_read(struct version *version, struct reader *reader, struct range range,
		 struct file_view *view)
{
	uint64_t grain = fetch_grain(version->cache);
	struct range wider = { align_down(range.start, grain),
			       MIN(align_up(range.end, grain), version->object.size) };
	int ret = view_shared(version, reader, range, view);
	struct buf *buf;

	version->cache->read_bytes += range_len(range);
	if (!ret && !view->awaited)
		version->cache->read_hit_bytes += range_len(range);
	if (ret != -EAGAIN)
		return ret;
	ret = fetch_alone(version, wider, false, &buf);
	if (ret)
		return ret;
	view_add(view, buf, range.start - wider.start, range_len(range));
	buf_unpin(buf);
	return 0;
}

int version_warm(struct version *version, struct range range, enum file_warmth warmth)
{
	struct buf *buf;
	int ret;

	if (warmth == FILE_WARM_CHECK)
		return fetch_is_shelved(version, range) ? 0 : -ENOENT;
	ret = fetch_alone(version, range, true, &buf);
	if (!ret)
		buf_unpin(buf);
	return ret;
}

int version_copy(struct version *version, struct reader *reader, struct range range, char *out)
{
	while (range_len(range)) {
		struct range step = { range.start, MIN(range.end, range.start + MIB) };
		struct file_view view;
		int ret = view_shared(version, reader, step, &view);

		if (ret)
			return ret == -EAGAIN ? fetch_plain(version, range, out) : ret;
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
