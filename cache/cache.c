/* Creating and destroying the cache, and reporting its status. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/host_limits.h"
#include "base/thread.h"
#include "cache_state.h"
#include "disk/backing_files.h"
#include "disk/block_cache.h"
#include "file/log_timer.h"
#include "index/index.h"
#include "journal/journal_store.h"

enum {
	MIN_BLOCKS = 4,
	ABORTERS = 8,
	WAITING_MAX = 4096
};

uint64_t cache_min_mem(uint64_t part_size)
{
	return MIN_BLOCKS * pool_extent_size(part_size);
}

/*
 * A pool block should be large enough for the largest part of a multipart upload. But it is made
 * smaller if the pool would otherwise have fewer than MIN_BLOCKS blocks.
 */
static size_t choose_block_size(const struct cache *cache)
{
	size_t useful = pool_extent_size(MIN(grid_largest_part(cache->grid), CACHE_PART_MAX));

	return MIN(useful, (size_t)1 << log2_floor(cache->mem / MIN_BLOCKS));
}

static int add_index(struct cache *cache, struct err *err)
{
	int ret = index_create(cache->store, cache->disk, &cache->index);

	if (ret)
		return err_set(err, ret, "cannot start the index: %s", strerror(-ret));
	cache->store = index_store(cache->index);
	return 0;
}

static int start(struct cache *cache, const struct cache_config *config, struct err *err)
{
	struct disk_config disk = config->disk;
	int ret = workq_create("upload", cache->sizing.uploaders, &cache->uploaders);

	disk.part_size = config->part_size;
	if (!ret)
		ret = workq_create("abort", ABORTERS, &cache->aborters);
	if (!ret)
		ret = workq_create("memory", 1, &cache->memory_queue.thread);
	if (!ret && config->disk.dir)
		ret = workq_create("disk-read", cache->sizing.disk_readers, &cache->disk_readers);
	if (!ret && config->disk.dir)
		ret = workq_create("disk-write", cache->sizing.disk_writers, &cache->disk_writers);
	if (!ret && config->log_interval)
		ret = log_timers_create(&cache->log_timers);
	if (ret)
		return err_set(err, ret, "cannot start a thread");
	ret = pool_create(config->fabric, cache->mem, cache->block_size, &cache->changed,
			  &cache->pool, err);
	ret = ret ?: disk_open(&disk, cache->pool, &cache->disk, err);
	if (!ret && config->index)
		ret = add_index(cache, err);
	if (!ret && disk.dir && config->commit != COMMIT_NOTHING)
		ret = journal_start(cache, config->commit == COMMIT_BACKGROUND, err);
	return ret;
}

int cache_create(const struct cache_config *config, struct cache **out, struct err *err)
{
	struct cache *cache = calloc(1, sizeof(*cache));
	int ret;

	if (!cache)
		return err_nomem(err);
	cache->store = config->store;
	cache->leases = config->leases;
	cache->grid.first_size = config->part_size;
	cache->mem = config->mem;
	cache->cores = host_cores();
	cache->sizing = cache_sizing_for(cache->cores, config->mem, config->part_size);
	cache->timeout = config->timeout;
	cache->log_interval = config->log_interval;
	cache->replace_on_conflict = config->replace_on_conflict;
	cache->store_times = config->store_times;
	cache->block_size = choose_block_size(cache);
	cache->file_size_max = grid_limit(cache->grid);
	cache->started = clock_wall();
	/* Each file that waits for a retry of its commit holds a file descriptor. */
	cache->deferred_files_max = MIN(WAITING_MAX, sysconf(_SC_OPEN_MAX) / 4);
	event_init(&cache->changed);
	pthread_mutex_init(&cache->kept.lock.mutex, NULL);
	nosleep_mutex_init(&cache->lock.mutex);
	ret = start(cache, config, err);
	if (ret) {
		cache_destroy(cache);
		return ret;
	}
	*out = cache;
	return 0;
}

struct store *cache_store(struct cache *cache)
{
	return cache->store;
}

void cache_observe_appends(struct cache *cache, void (*changed)(void *context, const char *key),
			   void *context)
{
	cache->appends_changed = changed;
	cache->appends_context = context;
}

static bool fetching(struct cache *cache)
{
	LOCK_GUARD(&cache->lock);

	return cache->fetches > 0;
}

void cache_destroy(struct cache *cache)
{
	log_timers_destroy(cache->log_timers);
	for (uint64_t seen; seen = event_count(&cache->changed), fetching(cache);)
		event_wait(&cache->changed, seen, FOREVER);
	if (cache->uploaders)
		workq_destroy(cache->uploaders);
	if (cache->aborters)
		workq_destroy(cache->aborters);
	journal_destroy(cache->journal);
	if (cache->memory_queue.thread)
		workq_destroy(cache->memory_queue.thread);
	if (cache->disk_readers)
		workq_destroy(cache->disk_readers);
	if (cache->disk_writers)
		workq_destroy(cache->disk_writers);
	if (cache->index)
		index_destroy(cache->index);
	if (cache->disk)
		disk_close(cache->disk);
	if (cache->pool)
		pool_destroy(cache->pool);
	pthread_mutex_destroy(&cache->lock.mutex);
	pthread_mutex_destroy(&cache->kept.lock.mutex);
	event_fini(&cache->changed);
	free(cache);
}

void cache_forget_names(struct cache *cache, const char *key)
{
	if (cache->index)
		index_forget(cache->index, key);
}

int cache_sync_disk(struct cache *cache)
{
	return block_cache_sync(cache->disk);
}

int cache_open_sample_file(struct cache *cache)
{
	return disk_open_sample_file(cache->disk);
}

int cache_enable_backing_files(struct cache *cache, struct err *err)
{
	return backing_files_start(cache->disk, err);
}

void cache_status(struct cache *cache, struct cache_status *out)
{
	struct pool_usage usage;

	pool_usage(cache->pool, &usage);
	*out = (struct cache_status){
		.pool_bytes = usage.size,
		.registered_bytes = usage.registered,
		.pool_used_bytes = usage.used,
		.quarantined_bytes = usage.quarantined,
		.fences = usage.fences,
		.dirty_bytes = cache->dirty_bytes,
		.read_hit_bytes = cache->read_hit_bytes,
		.unread_bytes = cache->unread_bytes,
		.unread_dropped_bytes = cache->unread_dropped_bytes,
		.unkept_files = cache->unkept_files,
		.waiting_files = cache->deferred_files,
		.settled_files = cache->settled_files,
		.harmless_conflicts = cache->harmless_conflicts,
		.replaced_conflicts = cache->replaced_conflicts,
		.failed_conflicts = cache->failed_conflicts,
		.merged_appends = cache->merged_appends,
		.timed_commits = cache->timed_commits,
		.failed_timed_commits = cache->failed_timed_commits,
	};
	/* Load read_bytes after read_hit_bytes, so that the hits never exceed the total. */
	out->read_bytes = cache->read_bytes;
	disk_status(cache->disk, &out->disk);

	LOCK_GUARD(&cache->lock);
	out->failed_files = cache->failed_files;
	out->settled_files = MIN(out->settled_files, out->failed_files);
	out->last_failed_file = cache->last_failed_file;
}
