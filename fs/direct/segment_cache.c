#include "segment_cache.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/thread.h"

#define IDLE_TIME SEC

/* Each segment takes a mapping or two, and Linux allows a process 65,530 by default. */
enum {
	SEGMENTS_PER_USER = 4096,
	SEGMENTS_MAX = 16384,
};

LOCK_CLASS(segment_cache_lock);

struct segment_quota {
	uid_t uid;
	uint64_t bytes GUARDED_BY(segment_cache_lock);
	unsigned count GUARDED_BY(segment_cache_lock);
	UT_hash_handle hh;
};

struct cached_segment {
	struct segment_key {
		struct segment_name name;
		uint32_t uid, use;
	} key;
	struct program_memory memory;

	struct segment_quota *quota GUARDED_BY(segment_cache_lock); /* NULL until it is charged */
	unsigned users GUARDED_BY(segment_cache_lock);
	int64_t idle_since GUARDED_BY(segment_cache_lock);
	struct cached_segment *prev, *next; /* in the idle list */
	UT_hash_handle hh;
};

struct segment_cache {
	struct fabric *fabric;
	uint64_t user_limit;
	pthread_t reaper;
	pthread_cond_t wake; /* wakes the reaper */

	struct segment_cache_lock lock;
	struct cached_segment *table GUARDED_BY(segment_cache_lock);
	struct cached_segment *idle GUARDED_BY(segment_cache_lock); /* the oldest first */
	struct segment_quota *quotas GUARDED_BY(segment_cache_lock);
	uint64_t bytes GUARDED_BY(segment_cache_lock);
	unsigned count GUARDED_BY(segment_cache_lock);
	bool reaper_sleeps GUARDED_BY(segment_cache_lock); /* with no time-out */
	bool stopping GUARDED_BY(segment_cache_lock);
};

/* Return: 0, -ENOMEM, or -EDQUOT if there is no room. */
static int charge_locked(struct segment_cache *cache, struct cached_segment *segment)
	REQUIRES(segment_cache_lock)
{
	size_t len = segment->memory.map.len;
	uid_t uid = segment->key.uid;
	struct segment_quota *quota;

	HASH_FIND(hh, cache->quotas, &uid, sizeof(uid), quota);
	if (cache->count == SEGMENTS_MAX || len > cache->user_limit ||
	    (quota &&
	     (quota->count == SEGMENTS_PER_USER || quota->bytes + len > cache->user_limit)))
		return -EDQUOT;
	if (!quota) {
		quota = calloc(1, sizeof(*quota));
		if (!quota)
			return -ENOMEM;
		quota->uid = uid;
		HASH_ADD(hh, cache->quotas, uid, sizeof(uid), quota);
		if (!HASH_ADDED(quota->hh)) {
			free(quota);
			return -ENOMEM;
		}
	}
	segment->quota = quota;
	quota->bytes += len;
	quota->count++;
	cache->bytes += len;
	cache->count++;
	return 0;
}

/* Detach and free a segment that is not in the table. This releases the lock meanwhile. */
static void destroy_locked(struct segment_cache *cache, struct cached_segment *segment)
	REQUIRES(segment_cache_lock)
{
	struct segment_quota *quota = segment->quota;
	size_t len = segment->memory.map.len;

	UNLOCK(&cache->lock);
	program_memory_detach(&segment->memory);
	free(segment);
	LOCK(&cache->lock);
	if (!quota)
		return;
	cache->bytes -= len;
	cache->count--;
	quota->bytes -= len;
	if (--quota->count)
		return;
	HASH_DEL(cache->quotas, quota);
	free(quota);
}

static void evict_locked(struct segment_cache *cache, struct cached_segment *segment)
	REQUIRES(segment_cache_lock)
{
	DL_DELETE(cache->idle, segment);
	HASH_DEL(cache->table, segment);
	destroy_locked(cache, segment);
}

/* Charge @segment to its user, whose idle segments give way if need be. */
static int make_room_locked(struct segment_cache *cache, struct cached_segment *segment)
	REQUIRES(segment_cache_lock)
{
	int ret;

	while ((ret = charge_locked(cache, segment)) == -EDQUOT &&
	       segment->memory.map.len <= cache->user_limit) {
		struct cached_segment *victim;

		DL_SEARCH_SCALAR(cache->idle, victim, key.uid, segment->key.uid);
		if (!victim)
			break;
		evict_locked(cache, victim);
	}
	return ret;
}

static struct cached_segment *find_locked(struct segment_cache *cache,
					  const struct segment_key *key)
	REQUIRES(segment_cache_lock)
{
	struct cached_segment *segment;

	HASH_FIND(hh, cache->table, key, sizeof(*key), segment);
	if (segment && !segment->users++)
		DL_DELETE(cache->idle, segment);
	return segment;
}

/*
 * Put the attached segment @fresh in the table, or else destroy it. The lock is released while it
 * is registered, so another thread may get the same segment in first.
 */
static int insert(struct segment_cache *cache, struct cached_segment *fresh,
		  struct cached_segment **out)
{
	int ret;

	LOCK(&cache->lock);
	ret = make_room_locked(cache, fresh);
	if (!ret && fresh->key.use == SEGMENT_BUFFER) {
		UNLOCK(&cache->lock);
		program_memory_register(&fresh->memory, cache->fabric);
		LOCK(&cache->lock);
	}
	*out = find_locked(cache, &fresh->key);
	if (!ret && !*out) {
		fresh->users = 1;
		HASH_ADD(hh, cache->table, key, sizeof(fresh->key), fresh);
		*out = HASH_ADDED(fresh->hh) ? fresh : NULL;
	}
	if (*out != fresh)
		destroy_locked(cache, fresh);
	UNLOCK(&cache->lock);
	return *out ? 0 : ret ?: -ENOMEM;
}

static int attach(struct segment_cache *cache, const struct direct_caller *caller,
		  const struct segment_key *key, struct cached_segment **out)
{
	struct cached_segment *fresh = calloc(1, sizeof(*fresh));
	int ret = fresh ? program_memory_attach(caller, &key->name, &fresh->memory) : -ENOMEM;

	if (ret) {
		free(fresh);
		return ret;
	}
	fresh->key = *key;
	return insert(cache, fresh, out);
}

int segment_cache_get(struct segment_cache *cache, const struct direct_caller *caller,
		      const struct segment_name *name, enum segment_use use,
		      struct program_memory **out)
{
	struct cached_segment *segment;
	struct segment_key key;
	int ret;

	memset(&key, 0, sizeof(key)); /* it is hashed as bytes */
	key.name.secret = name->secret;
	key.name.id = name->id;
	key.uid = caller->uid;
	key.use = use;
	LOCK(&cache->lock);
	segment = find_locked(cache, &key);
	UNLOCK(&cache->lock);
	ret = segment ? 0 : attach(cache, caller, &key, &segment);
	if (!ret)
		*out = &segment->memory;
	return ret;
}

void segment_cache_put(struct segment_cache *cache, struct program_memory *memory)
{
	struct cached_segment *segment;
	LOCK_GUARD(&cache->lock);

	if (!memory)
		return;
	segment = container_of(memory, struct cached_segment, memory);
	if (--segment->users)
		return;
	segment->idle_since = clock_now();
	DL_APPEND(cache->idle, segment);
	if (cache->reaper_sleeps)
		pthread_cond_signal(&cache->wake);
}

uint64_t segment_cache_bytes(struct segment_cache *cache)
{
	LOCK_GUARD(&cache->lock);

	return cache->bytes;
}

/* While any segment is in use, the reaper wakes on a timer, so that reads need not signal it. */
static void *run_reaper(void *arg)
{
	struct segment_cache *cache = arg;
	LOCK_GUARD(&cache->lock);

	while (!cache->stopping || cache->idle) {
		int64_t now = clock_now();
		int64_t due = (cache->idle ? cache->idle->idle_since : now) + IDLE_TIME;

		if (cache->idle && (due <= now || cache->stopping)) {
			evict_locked(cache, cache->idle);
			continue;
		}
		cache->reaper_sleeps = !cache->table;
		cond_wait_until(&cache->wake, &cache->lock.mutex, cache->table ? due : FOREVER);
		cache->reaper_sleeps = false;
	}
	return NULL;
}

static void free_cache(struct segment_cache *cache)
{
	pthread_cond_destroy(&cache->wake);
	pthread_mutex_destroy(&cache->lock.mutex);
	free(cache);
}

int segment_cache_create(struct fabric *fabric, uint64_t user_limit, struct segment_cache **out)
{
	struct segment_cache *cache = calloc(1, sizeof(*cache));
	int ret;

	if (!cache)
		return -ENOMEM;
	cache->fabric = fabric;
	cache->user_limit = user_limit;
	nosleep_mutex_init(&cache->lock.mutex);
	pthread_cond_init(&cache->wake, NULL);
	ret = thread_start(&cache->reaper, "direct-reap", run_reaper, cache);
	if (ret)
		free_cache(cache);
	else
		*out = cache;
	return ret;
}

void segment_cache_destroy(struct segment_cache *cache)
{
	LOCK(&cache->lock);
	cache->stopping = true;
	pthread_cond_signal(&cache->wake);
	UNLOCK(&cache->lock);
	pthread_join(cache->reaper, NULL);
	free_cache(cache);
}
