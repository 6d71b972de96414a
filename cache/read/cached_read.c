/*
 * A read normally goes through the shared cache: it finds or starts fetching the cached extents
 * that it needs, and pins them in a struct file_view. That path never waits for memory, because
 * waiting while it holds pins could deadlock. If memory runs out, the read drops all its pins, and
 * fetches just its own bytes into a private buffer.
 */
#include "cached_read.h"

#include <string.h>

#include "base/thread.h"
#include "disk/block_cache.h"
#include "fetch.h"

/* Start the fetches in @queue. This releases the cache's lock while it does so. */
static void submit_locked(struct cache *cache, struct fetch *queue) REQUIRES(cache_lock)
{
	if (!queue)
		return;
	UNLOCK(&cache->lock);
	fetch_start(queue);
	LOCK(&cache->lock);
}

static struct cached_extent *extent_at_locked(struct version *version, uint64_t off)
	REQUIRES(cache_lock)
{
	return cached_extent_find_locked(version, (struct range){ off, off + 1 });
}

static uint64_t fetch_limit(const struct version *version, const struct read_context *reader)
{
	return reader->limit ? MIN(reader->limit, version->object.size) : version->object.size;
}

/*
 * Move the start of @range past any data that is cached before @off. The byte at @off must not be
 * cached.
 */
static struct range skip_cached_locked(struct version *version, struct range range, uint64_t off)
	REQUIRES(cache_lock)
{
	for (struct cached_extent *extent;
	     range.start < off &&
	     (extent = cached_extent_find_locked(version, (struct range){ range.start, off }));)
		range.start = extent->range.end;
	return range;
}

static void read_ahead_locked(struct version *version, struct readahead_stream *stream,
			      uint64_t end, struct fetch **queue) REQUIRES(cache_lock)
{
	while (!version->gone && !fetch_disk_is_behind(version->cache)) {
		struct range range = readahead_next(stream, end);
		struct cached_extent *extent;

		if (!range_len(range))
			return;
		extent = extent_at_locked(version, range.start);
		if (!extent)
			extent = fetch_prepare_locked(version, range, queue);
		if (!extent)
			return;
		stream->ahead = extent->range.end;
	}
}

/*
 * Drop the cached extents that a sequential reader has passed. This is for objects that are too
 * large to stay cached. Reading such an object would otherwise evict everything else and touch
 * every page of the pool. With this, the reader keeps reusing the same few extents.
 */
static void drop_behind_locked(struct version *version, struct readahead_stream *stream)
	REQUIRES(cache_lock)
{
	uint64_t passed = readahead_consumed(stream);

	while (stream->behind < passed) {
		struct cached_extent *extent = extent_at_locked(version, stream->behind);

		if (extent && extent->range.end > passed)
			return;
		stream->behind = extent ? extent->range.end : passed;
		if (extent && !extent->users)
			cached_extent_drop_locked(extent);
	}
}

static void count_reader_locked(struct cache *cache, struct read_context *reader, bool counted)
	REQUIRES(cache_lock)
{
	cache->readers_ahead = cache->readers_ahead - reader->counted + counted;
	reader->counted = counted;
}

/*
 * Record a read of @range, and return the stream (the run of sequential reads) that it belongs to.
 * Read-ahead may use half of the pool. That half is divided equally among the readers, and each
 * reader's share among its streams.
 */
static struct readahead_stream *advance_locked(struct version *version, struct read_context *reader,
					       struct range range) REQUIRES(cache_lock)
{
	struct cache *cache = version->cache;
	uint64_t size = version->object.size;
	uint64_t share = cache->mem / 2 / (cache->readers_ahead + !reader->counted) /
			 MAX(readahead_active_streams(&reader->readahead, size), 1);
	struct readahead_stream *stream = readahead_record_read(
		&reader->readahead, range, MIN(share, readahead_window_for(cache->request_time)));

	stream->fast_store = cache->fast_store;
	stream->alignment = fetch_alignment(cache);
	stream->token_limit = cache->store->token_limit(cache->store, STORE_GET);
	count_reader_locked(cache, reader, readahead_active_streams(&reader->readahead, size));
	if (reader->alone && size > cache->mem / 2)
		drop_behind_locked(version, stream);
	return stream;
}

void read_context_fini(struct cache *cache, struct read_context *reader)
{
	LOCK_GUARD(&cache->lock);

	count_reader_locked(cache, reader, false);
}

/*
 * Add the first cached extent of @range to @view, fetching it if need be, and move the start of
 * @range past it. Nothing beyond @end is fetched.
 */
static int view_piece_locked(struct version *version, struct readahead_stream *stream, uint64_t end,
			     struct range *range, struct file_view *view) REQUIRES(cache_lock)
{
	struct cached_extent *extent = extent_at_locked(version, range->start);
	struct fetch *queue = NULL;
	int ret;

	if (!extent && version->gone && !block_cache_enabled(version->cache->disk))
		return -ESTALE;
	if (!extent) {
		struct range demand = readahead_on_miss(stream, *range, end);

		extent = fetch_prepare_locked(
			version, skip_cached_locked(version, demand, range->start), &queue);
		/* What was read ahead may have been evicted too, so make read-ahead start over. */
		stream->ahead = 0;
	}
	if (!extent)
		return -EAGAIN;
	cached_extent_hold_locked(extent);
	read_ahead_locked(version, stream, end, &queue);
	view->awaited |= extent->state == -EINPROGRESS;
	submit_locked(version->cache, queue);
	while (extent->state == -EINPROGRESS)
		pthread_cond_wait(&version->extent_completed, &version->cache->lock.mutex);
	ret = extent->state;
	if (!ret) {
		uint64_t len = MIN(range->end, extent->range.end) - range->start;

		view_add(view, extent->buf, range->start - extent->range.start, len);
		range->start += len;
	}
	cached_extent_release_locked(extent);
	return ret;
}

/*
 * Read @range through the shared cache. On failure the view is empty. Return: -EAGAIN if the cache
 * lacks memory or the view is full, so that the caller has to fetch the data privately.
 */
static int view_shared(struct version *version, struct read_context *reader, struct range range,
		       struct file_view *view)
{
	LOCK_GUARD(&version->cache->lock);
	struct readahead_stream *stream = advance_locked(version, reader, range);
	uint64_t end = fetch_limit(version, reader);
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

int version_read(struct version *version, struct read_context *reader, struct range range,
		 struct file_view *view)
{
	uint64_t alignment = fetch_alignment(version->cache);
	struct range wider = { align_down(range.start, alignment),
			       MIN(align_up(range.end, alignment), version->object.size) };
	int ret = view_shared(version, reader, range, view);
	struct buf *buf;

	version->cache->read_bytes += range_len(range);
	if (!ret && !view->awaited)
		version->cache->read_hit_bytes += range_len(range);
	if (ret != -EAGAIN)
		return ret;
	ret = fetch_unshared(version, wider, false, &buf);
	if (ret)
		return ret;
	view_add(view, buf, range.start - wider.start, range_len(range));
	buf_unpin(buf);
	return 0;
}

int version_warm(struct version *version, struct range range, enum file_warm_mode mode)
{
	struct buf *buf;
	int ret;

	if (mode == FILE_WARM_CHECK)
		return fetch_is_on_disk(version, range) ? 0 : -ENOENT;
	ret = fetch_unshared(version, range, true, &buf);
	if (!ret)
		buf_unpin(buf);
	return ret;
}

int version_copy(struct version *version, struct read_context *reader, struct range range,
		 char *out)
{
	while (range_len(range)) {
		struct range step = { range.start, MIN(range.end, range.start + MIB) };
		struct file_view view;
		int ret = view_shared(version, reader, step, &view);

		if (ret)
			return ret == -EAGAIN ? fetch_by_http(version, range, out) : ret;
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
