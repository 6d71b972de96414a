/*
 * A read normally goes through the shared cache. It pins the cached extents that it needs in a
 * struct file_view, and queues on those that are still being fetched. Whoever brings the last piece
 * ends the read.
 *
 * That path never waits for memory, because waiting while it holds pins could deadlock. If memory
 * runs out, the read drops all its pins, queues for a private buffer, and fetches just its own
 * bytes into that.
 */
#include "cached_read.h"

#include <string.h>

#include "base/hash.h"
#include "base/thread.h"
#include "disk/block_cache.h"
#include "fetch.h"

static int settle(struct version_read *read);

/*
 * -EAGAIN only asks for the read to be repeated privately, so it does not replace another error.
 * Pieces that fail on two threads at once may overwrite each other's errors. That is harmless: the
 * read either fails with one of them, or is repeated and gets the store's answer afresh.
 */
static void note_error(struct version_read *read, int error)
{
	if (error && (!read->error || error != -EAGAIN))
		read->error = error;
}

static void settle_and_report(struct version_read *read)
{
	int ret = settle(read);

	if (ret != -EINPROGRESS)
		read->done(read, ret);
}

static void piece_arrived(struct extent_waiter *waiter, struct buf *buf, int result)
{
	struct awaited_piece *piece = container_of(waiter, struct awaited_piece, waiter);
	struct version_read *read = piece->read;

	if (result) {
		note_error(read, result);
	} else {
		read->view.bufs[piece - read->pieces] = buf;
		read->view.pieces[piece - read->pieces].iov_base = buf->data + piece->skip;
	}
	settle_and_report(read);
}

/* Append an empty place to the view. Return: the waiter that fills it. */
static struct extent_waiter *expect_piece(struct version_read *read, size_t skip, size_t len)
{
	unsigned index = read->view.count++;

	read->view.bufs[index] = NULL;
	read->view.pieces[index].iov_len = len;
	read->pieces[index] = (struct awaited_piece){ { .done = piece_arrived }, read, skip };
	read->pending++;
	return &read->pieces[index].waiter;
}

static void fetch_privately(struct version_read *read, struct buf *buf)
{
	struct range range = fetch_aligned_range(read->version, read->range);
	struct extent_waiter *waiter =
		expect_piece(read, read->range.start - range.start, range_len(read->range));
	enum store_route route = read->unshared_route;
	int ret;

	/*
	 * This fetch ends with -EAGAIN only if its RDMA transfer fails and there is no memory for a
	 * new buffer. The read is then repeated once more, by HTTP, so that it cannot loop.
	 */
	read->unshared_route = STORE_ROUTE_HTTP;
	ret = fetch_unshared(read->version, range, buf, route, read->call_start, waiter);
	if (ret) {
		read->error = ret;
		read->pending--;
	}
}

static void memory_ready(struct memory_waiter *waiter, struct buf *buf, int result)
{
	struct version_read *read = container_of(waiter, struct version_read, memory);

	read->error = result;
	if (!result)
		fetch_privately(read, buf);
	settle_and_report(read);
}

/*
 * Give up one count of @read->pending. Return: the read's result if it has ended. Otherwise
 * -EINPROGRESS, and @read must not be touched again, as another thread may end it.
 */
static int settle(struct version_read *read)
{
	while (--read->pending == 0) {
		struct buf *buf;
		int ret = read->error;

		if (ret)
			file_view_release(&read->view);
		if (ret != -EAGAIN || !read->waits_for_memory)
			return ret;
		read->error = 0;
		read->pending = 1;
		read->memory.len = range_len(fetch_aligned_range(read->version, read->range));
		read->memory.ready = memory_ready;
		ret = memory_request(read->version->cache, &read->memory, &buf);
		if (ret)
			return ret;
		fetch_privately(read, buf);
	}
	return -EINPROGRESS;
}

/*
 * Add to the view the extent that *@rest starts in, and move the start of *@rest past it. *@awaited
 * is set if its data has yet to arrive. Return: false if there is no such extent.
 */
static bool add_piece(struct version_read *read, struct range *rest, bool *awaited)
{
	LOCK_GUARD(&read->version->lock);
	struct cached_extent *extent = cached_extent_find_locked(
		read->version, (struct range){ rest->start, rest->start + 1 });
	size_t skip, len;

	if (!extent)
		return false;
	skip = rest->start - extent->range.start;
	len = MIN(rest->end, extent->range.end) - rest->start;
	cached_extent_touch_locked(extent, (struct range){ rest->start, rest->start + len });
	if (extent->buf) {
		view_add(&read->view, extent->buf, skip, len);
	} else {
		struct extent_waiter *waiter = expect_piece(read, skip, len);

		LL_APPEND(extent->waiters, waiter);
		*awaited = true;
	}
	rest->start += len;
	return true;
}

/* Prepare a fetch of the first byte of @rest, and of as much more as is likely to be wanted. */
static int fetch_missing(struct version *version, struct read_context *reader, struct range rest,
			 struct fetch **queue)
{
	struct fetch_plan plan = { fetch_aligned_range(version, rest), rest.start, range_len(rest),
				   false };

	if (version_is_lost(version) && !block_cache_enabled(version->cache->disk))
		return -ESTALE;
	if (version->object.size <= FILE_WHOLE_MAX) {
		plan.range = (struct range){ 0, version->object.size };
		plan.expected = version->object.size;
	} else if (reader) {
		ASSUME_LOCKED(&reader->lock); /* start() holds it if there is a reader */
		return read_context_fetch_missing_locked(reader, version, rest, queue);
	}
	return fetch_prepare(version, plan, queue) < 0 ? -EAGAIN : 0;
}

/*
 * Fill the view from the shared cache, and prepare the fetches that this takes. Return: -EAGAIN if
 * the cache lacks memory or the view is full, so that the data has to be fetched privately.
 */
static int view_shared(struct version_read *read, struct read_context *reader, bool *awaited,
		       struct fetch **queue)
{
	struct range rest = read->range;
	int ret = 0;

	while (range_len(rest) && !ret) {
		if (read->view.count == FILE_VIEW_PIECES)
			ret = -EAGAIN;
		else if (!add_piece(read, &rest, awaited))
			ret = fetch_missing(read->version, reader, rest, queue);
	}
	return ret;
}

static int start(struct version *version, struct read_context *reader, struct version_read *read)
{
	struct cache *cache = version->cache;
	struct fetch *queue = NULL;
	bool awaited = false;
	int ret;

	read->version = version;
	read->view.count = 0;
	read->pending = 1;
	read->error = 0;
	read->call_start = store_call_start();
	read->unshared_route = STORE_ROUTE_BEST;
	if (version->object.size <= FILE_WHOLE_MAX)
		reader = NULL;
	if (reader) {
		LOCK_GUARD(&reader->lock);

		read_context_record_locked(reader, version, read->range);
		ret = view_shared(read, reader, &awaited, &queue);
		if (!ret)
			read_context_read_ahead_locked(reader, version, &queue);
	} else {
		ret = view_shared(read, NULL, &awaited, &queue);
	}
	note_error(read, ret);
	if (read->waits_for_memory) {
		cache->read_bytes += range_len(read->range);
		if (version->open_waited)
			awaited |= atomic_exchange(&version->open_waited, false);
		if (!ret && !awaited)
			cache->read_hit_bytes += range_len(read->range);
	}
	fetch_start(queue);
	return settle(read);
}

int version_read_start(struct version *version, struct read_context *reader,
		       struct version_read *read)
{
	read->waits_for_memory = true;
	return start(version, reader, read);
}

struct sleeping_read {
	struct version_read read;
	sem_t woken;
	int result;
};

static void wake_reader(struct version_read *read, int result)
{
	struct sleeping_read *sleeper = container_of(read, struct sleeping_read, read);

	sleeper->result = result;
	sem_post(&sleeper->woken);
}

static int read_and_wait(struct version *version, struct read_context *reader, struct range range,
			 bool waits_for_memory, struct file_view *view)
{
	struct sleeping_read sleeper = { .read = { range, wake_reader,
						   .waits_for_memory = waits_for_memory } };
	int ret;

	sem_init(&sleeper.woken, 0, 0);
	ret = start(version, reader, &sleeper.read);
	if (ret == -EINPROGRESS) {
		semaphore_wait(&sleeper.woken);
		ret = sleeper.result;
	}
	sem_destroy(&sleeper.woken);
	*view = sleeper.read.view;
	return ret;
}

int version_read(struct version *version, struct read_context *reader, struct range range,
		 struct file_view *view)
{
	return read_and_wait(version, reader, range, true, view);
}

int version_warm(struct version *version, struct range range, enum file_warm_mode mode)
{
	if (mode == FILE_WARM_CHECK)
		return fetch_is_on_disk(version, range) ? 0 : -ENOENT;
	return fetch_to_disk(version, range);
}

int version_copy(struct version *version, struct read_context *reader, struct range range,
		 char *out)
{
	while (range_len(range)) {
		struct range step = { range.start, MIN(range.end, range.start + MIB) };
		struct file_view view;
		int ret = read_and_wait(version, reader, step, false, &view);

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
