#include "abort.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"

#define ABORT_WAIT (2 * SEC)

enum {
	PENDING_MAX = 4096
};

struct pending_abort {
	struct work work;
	struct cache *cache;
	struct upload_record record;
	char *upload_id; /* points into the same allocation, behind the key */
	char key[];
};

/* Return: true if the store has answered, even with a refusal; false if the request timed out. */
static bool try_abort(struct cache *cache, const char *key, const char *upload_id,
		      struct upload_record record, int64_t timeout)
{
	struct store_req req = {
		.op = STORE_UPLOAD_ABORT, .key = key, .upload_id = upload_id, .timeout = timeout
	};
	bool answered = !store_call(cache->store, &req) || !req.reply.expired;

	if (answered)
		upload_record_release(cache->disk, record, !store_report_unless_absent(&req));
	store_req_fini(&req);
	return answered;
}

/* Retry until the store answers. Unmounting ends the loop too, since it cancels all requests. */
static void keep_trying(struct work *work)
{
	struct pending_abort *pending = container_of(work, struct pending_abort, work);
	struct cache *cache = pending->cache;

	while (!try_abort(cache, pending->key, pending->upload_id, pending->record, cache->timeout))
		;
	free(pending);
	cache->aborts--;
	event_signal(&cache->changed);
}

static void abort_later(struct cache *cache, const char *key, const char *upload_id,
			struct upload_record record)
{
	struct pending_abort *pending = NULL;

	if (cache->aborts < PENDING_MAX)
		pending = malloc(sizeof(*pending) + strlen(key) + 1 + strlen(upload_id) + 1);
	if (!pending) {
		log_warn("an unfinished upload of \"%s\" stays in the bucket", key);
		upload_record_release(cache->disk, record, false);
		return;
	}
	*pending =
		(struct pending_abort){ .work.run = keep_trying, .cache = cache, .record = record };
	pending->upload_id = stpcpy(pending->key, key) + 1;
	stpcpy(pending->upload_id, upload_id);
	cache->aborts++;
	workq_add(cache->aborters, &pending->work);
}

void abort_upload(struct cache *cache, const char *key, const char *upload_id,
		  struct upload_record record)
{
	if (!try_abort(cache, key, upload_id, record, MIN(cache->timeout, CLEANUP_TIMEOUT)))
		abort_later(cache, key, upload_id, record);
}

static void abort_leftover(void *cache, const char *key, const char *upload_id,
			   struct upload_record record)
{
	log_info("aborting an upload of \"%s\" that an earlier mount left unfinished", key);
	abort_later(cache, key, upload_id, record);
}

void cache_abort_leftovers(struct cache *cache)
{
	upload_record_scan(cache->disk, abort_leftover, cache);
	cache_await_aborts(cache);
}

void cache_await_aborts(struct cache *cache)
{
	int64_t deadline = clock_now() + ABORT_WAIT;

	for (uint64_t seen; seen = event_count(&cache->changed), cache->aborts;)
		if (event_wait(&cache->changed, seen, deadline) || clock_now() >= deadline)
			return;
}
