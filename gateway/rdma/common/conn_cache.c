#include "rdma/common/conn_cache.h"

#include <errno.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/thread.h"

void conn_cache_init(struct conn_cache *cache, const struct conn_cache_policy *policy, int wake_fd)
{
	*cache =
		(struct conn_cache){ .policy = *policy, .wake_fd = wake_fd, .next_sweep = FOREVER };
	pthread_mutex_init(&cache->lock.mutex, NULL);
}

void conn_cache_fini(struct conn_cache *cache)
{
	conn_cache_sweep(cache, FOREVER);
	pthread_mutex_destroy(&cache->lock.mutex);
}

/* Make sure that the event thread sweeps no later than @time. */
static void sweep_by(struct conn_cache *cache, int64_t time) REQUIRES(conn_cache_lock)
{
	if (time >= cache->next_sweep)
		return;
	cache->next_sweep = time;
	eventfd_write(cache->wake_fd, 1);
}

static int64_t expiry(const struct conn_cache_entry *entry) REQUIRES(conn_cache_lock)
{
	return clock_add(entry->idle_since, entry->cache->policy.idle_time);
}

static void make_due(struct conn_cache *cache, struct conn_cache_entry *entry)
	REQUIRES(conn_cache_lock)
{
	DL_APPEND(cache->due, entry);
	sweep_by(cache, 0);
}

/* This takes a reference for the event thread, which releases it after halting the entry. */
static void evict(struct conn_cache *cache, struct conn_cache_entry *entry)
	REQUIRES(conn_cache_lock)
{
	if (entry->evicted || !cache->table)
		return;
	entry->evicted = true;
	HASH_DEL(cache->table, entry);
	if (!entry->users++)
		DL_DELETE(cache->idle, entry);
	make_due(cache, entry);
}

static bool make_room(struct conn_cache *cache) REQUIRES(conn_cache_lock)
{
	unsigned limit = cache->policy.limit;

	if (cache->count == 2 * limit)
		return false;
	if (HASH_COUNT(cache->table) == limit && cache->idle)
		evict(cache, cache->idle);
	return HASH_COUNT(cache->table) < limit;
}

static int insert(struct conn_cache *cache, const void *key, size_t len,
		  struct conn_cache_entry **out) REQUIRES(conn_cache_lock)
{
	struct conn_cache_entry *entry = calloc(1, cache->policy.entry_size + len);
	const void *own_key;

	if (!entry)
		return -ENOMEM;
	own_key = memcpy((char *)entry + cache->policy.entry_size, key, len);
	HASH_ADD_KEYPTR(hh, cache->table, own_key, len, entry);
	if (!HASH_ADDED(entry->hh)) {
		free(entry);
		return -ENOMEM;
	}
	pthread_mutex_init(&entry->lock.mutex, NULL);
	pthread_cond_init(&entry->changed, NULL);
	entry->cache = cache;
	entry->users = 1;
	DL_PREPEND2(cache->all, entry, newer, older);
	cache->count++;
	*out = entry;
	return 0;
}

int conn_cache_get(struct conn_cache *cache, const void *key, size_t len,
		   struct conn_cache_entry **out)
{
	LOCK_GUARD(&cache->lock);
	struct conn_cache_entry *entry;

	HASH_FIND(hh, cache->table, key, len, entry);
	if (!entry)
		return make_room(cache) ? insert(cache, key, len, out) : -EBUSY;
	if (!entry->users++)
		DL_DELETE(cache->idle, entry);
	*out = entry;
	return 0;
}

void conn_cache_put(struct conn_cache_entry *entry)
{
	struct conn_cache *cache = entry->cache;
	LOCK_GUARD(&cache->lock);

	if (--entry->users)
		return;
	if (entry->evicted) {
		make_due(cache, entry);
	} else {
		entry->idle_since = clock_now();
		DL_APPEND(cache->idle, entry);
		sweep_by(cache, expiry(entry));
	}
}

void conn_cache_evict(struct conn_cache_entry *entry)
{
	LOCK_GUARD(&entry->cache->lock);

	evict(entry->cache, entry);
}

unsigned conn_cache_count_live(struct conn_cache *cache)
{
	LOCK_GUARD(&cache->lock);

	return HASH_COUNT(cache->table);
}

static bool destroy_is_deferred(const struct conn_cache_entry *entry)
{
	return entry->halted && entry->defer_destroy && *entry->defer_destroy;
}

static struct conn_cache_entry *first_due(struct conn_cache *cache, bool closing)
	REQUIRES(conn_cache_lock)
{
	struct conn_cache_entry *entry;

	while ((entry = cache->due) && !closing && destroy_is_deferred(entry)) {
		DL_DELETE(cache->due, entry);
		DL_APPEND(cache->deferred, entry);
	}
	return entry;
}

static void requeue_deferred(struct conn_cache *cache)
{
	LOCK_GUARD(&cache->lock);

	DL_CONCAT(cache->due, cache->deferred);
	cache->deferred = NULL;
}

/*
 * Return: the next entry to halt or destroy. If there is none: NULL, with the time of the next
 * sweep in *@next.
 */
static struct conn_cache_entry *take_due(struct conn_cache *cache, int64_t now, int64_t *next)
{
	LOCK_GUARD(&cache->lock);
	struct conn_cache_entry *entry;

	cache->next_sweep = 0; /* a sweep is running, so there is no need to wake the thread */
	if (cache->idle && expiry(cache->idle) <= now)
		evict(cache, cache->idle);
	entry = first_due(cache, now == FOREVER);
	if (!entry) {
		*next = cache->next_sweep = cache->idle ? expiry(cache->idle) : FOREVER;
		return NULL;
	}
	DL_DELETE(cache->due, entry);
	if (entry->halted) {
		DL_DELETE2(cache->all, entry, newer, older);
		cache->count--;
	}
	return entry;
}

static void halt(struct conn_cache_entry *entry)
{
	if (entry->cache->policy.halt)
		entry->cache->policy.halt(entry);
	entry->halted = true;
	conn_cache_put(entry);
}

static void destroy(struct conn_cache_entry *entry)
{
	entry->cache->policy.destroy(entry);
	pthread_cond_destroy(&entry->changed);
	pthread_mutex_destroy(&entry->lock.mutex);
	free(entry);
}

int64_t conn_cache_sweep(struct conn_cache *cache, int64_t now)
{
	int64_t next = FOREVER;
	struct conn_cache_entry *entry;

	requeue_deferred(cache);
	while ((entry = take_due(cache, now, &next))) {
		if (entry->halted)
			destroy(entry);
		else
			halt(entry);
	}
	return next;
}

struct conn_cache_entry *conn_cache_newest(struct conn_cache *cache)
{
	LOCK_GUARD(&cache->lock);

	return cache->all;
}
