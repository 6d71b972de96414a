#include "read_context.h"

#include "base/clock.h"
#include "base/thread.h"
#include "fetch.h"

void read_context_init(struct read_context *reader)
{
	nosleep_mutex_init(&reader->lock.mutex);
}

void read_context_fini(struct cache *cache, struct read_context *reader)
{
	ASSUME_LOCKED(&reader->lock); /* no other thread uses the reader any more */
	active_readers_update(&cache->active_readers, &reader->counted_in, false, 0);
	pthread_mutex_destroy(&reader->lock.mutex);
}

/* Read-ahead may use half of the pool, which is divided equally among the active readers. */
void read_context_record_locked(struct read_context *reader, struct version *version,
				struct range range)
{
	struct cache *cache = version->cache;
	struct active_readers *active = &cache->active_readers;
	int64_t now = clock_now();
	unsigned readers;

	if (reader->counted_in)
		active_readers_update(active, &reader->counted_in, true, now);
	readers = active_readers_count(active, now) + !reader->counted_in;
	reader->readahead.limits = (struct readahead_limits){
		.size = MIN(reader->limit ?: UINT64_MAX, version->object.size),
		.share = cache->mem / 2 / MAX(readers, 1),
		.alignment = fetch_alignment(cache),
		.token_limit = reader->readahead.limits.token_limit,
		.request_time = cache->request_time,
		.best_request_time = cache->best_request_time,
		.cores = cache->cores,
		.fast_store = cache->fast_store,
	};
	readahead_record_read(&reader->readahead, range, now);
	active_readers_update(active, &reader->counted_in,
			      readahead_active_streams(&reader->readahead), now);
}

/*
 * If the object is too large to stay cached, drop what the reader has passed. Reading it would
 * otherwise evict everything else and touch every page of the pool. With this, the reader keeps
 * reusing the same few extents.
 */
static void drop_passed_locked(struct read_context *reader, struct version *version)
	REQUIRES(read_context_lock)
{
	struct range passed = readahead_passed(&reader->readahead);

	if (range_len(passed) && reader->alone && version->object.size > version->cache->mem / 2)
		readahead_record_drop(&reader->readahead, version_drop_inside(version, passed));
}

/* Return: 0 or -EAGAIN. */
static int prepare_locked(struct read_context *reader, struct version *version,
			  struct fetch_plan plan, struct fetch **queue) REQUIRES(read_context_lock)
{
	int64_t len;

	drop_passed_locked(reader, version);
	len = fetch_prepare(version, plan, queue);
	reader->readahead.unread += MAX(len, 0);
	return MIN(len, 0);
}

/* Asking the store takes a mount-wide lock, so it is done only when there is something to fetch. */
static void update_token_limit_locked(struct read_context *reader, struct cache *cache)
	REQUIRES(read_context_lock)
{
	reader->readahead.limits.token_limit = cache->store->token_limit(cache->store, STORE_GET);
}

int read_context_fetch_missing_locked(struct read_context *reader, struct version *version,
				      struct range wanted, struct fetch **queue)
{
	uint64_t wanted_end = fetch_aligned_range(version, wanted).end;
	struct readahead_request request;
	struct fetch_plan plan;
	int ret;

	update_token_limit_locked(reader, version->cache);
	request = readahead_on_miss(&reader->readahead, wanted);
	plan = (struct fetch_plan){ request.range, wanted.start, request.expected,
				    .is_readahead = request.range.end > wanted_end };
	ret = prepare_locked(reader, version, plan, queue);
	if (!ret || !plan.is_readahead)
		return ret;
	/* There is no memory for read-ahead, so fetch only what is wanted. */
	plan.range.end = wanted_end;
	plan.is_readahead = false;
	return prepare_locked(reader, version, plan, queue);
}

void read_context_read_ahead_locked(struct read_context *reader, struct version *version,
				    struct fetch **queue)
{
	struct readahead *readahead = &reader->readahead;
	bool limit_is_fresh = false;

	while (!version_is_lost(version) && !fetch_disk_is_behind(version->cache)) {
		struct readahead_request request = readahead_next(readahead);
		struct fetch_plan plan = { request.range, request.range.start, request.expected,
					   .is_readahead = true };
		uint64_t end;

		if (!range_len(request.range))
			return;
		if (version_cached_run(version, request.range, &end)) {
			readahead_advance(readahead, &request, end);
		} else if (!limit_is_fresh) {
			update_token_limit_locked(reader, version->cache);
			limit_is_fresh = true;
		} else if (prepare_locked(reader, version, plan, queue)) {
			return;
		}
	}
}
