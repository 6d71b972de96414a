#include "journal_store.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "enqueue.h"
#include "listing.h"
#include "reads.h"
#include "replay.h"
#include "scheduler.h"
#include "write_through.h"

/* The log may take a quarter of cache_size, up to BYTES_MAX, and one file half of that. */
#define BYTES_MAX (4 * GIB)
#define LOG_SEGMENT_MAX (16 * MIB)

/* A queued change takes about 2 KiB of memory. There may be one for each 64 KiB of `mem`. */
#define MEM_PER_CHANGE (64 * KIB)

enum {
	CHANGES_MIN = 1024,
	CHANGES_MAX = 65536,
	READERS = 256
};

static void submit(struct store *store, struct store_req *req)
{
	struct journal *journal = container_of(store, struct journal, store);

	switch (req->op) {
	case STORE_HEAD:
		reads_head(journal, req);
		break;
	case STORE_GET:
		reads_get(journal, req);
		break;
	case STORE_LIST:
		reads_defer(journal, req, listing_serve);
		break;
	case STORE_PUT:
	case STORE_COPY:
	case STORE_DELETE:
		enqueue_request(journal, req);
		break;
	case STORE_DELETE_MANY:
		enqueue_delete_many(journal, req);
		break;
	case STORE_RENAME:
		write_through_rename(journal, req);
		break;
	case STORE_UPLOAD_PART:
	case STORE_UPLOAD_ABORT:
		journal->inner->submit(journal->inner, req);
		break;
	default:
		write_through_request(journal, req);
	}
}

static size_t token_limit(struct store *store, enum store_op op)
{
	struct store *inner = container_of(store, struct journal, store)->inner;

	return inner->token_limit(inner, op);
}

void journal_destroy(struct journal *journal)
{
	for (struct journal *orphan; journal; journal = orphan) {
		orphan = journal->orphan;
		if (journal->readers)
			workq_destroy(journal->readers);
		scheduler_stop(journal);
		ASSUME_LOCKED(&journal->lock); /* no other thread is left */
		queue_clear(&journal->queue);
		outcomes_clear(&journal->outcomes);
		if (journal->log)
			journal_log_close(journal->log);
		pthread_mutex_destroy(&journal->observer_lock.mutex);
		pthread_mutex_destroy(&journal->append_lock.mutex);
		pthread_mutex_destroy(&journal->lock.mutex);
		event_fini(&journal->progress);
		event_fini(&journal->wake);
		free(journal);
	}
}

static struct journal *allocate(struct cache *cache, bool background)
{
	struct journal *journal = calloc(1, sizeof(*journal));
	struct disk_status disk;

	if (!journal)
		return NULL;
	disk_status(cache->disk, &disk);
	journal->bytes_max = MIN(disk.size / 4, BYTES_MAX);
	journal->changes_max = CLAMP(cache->mem / MEM_PER_CHANGE, CHANGES_MIN, CHANGES_MAX);
	journal->cache = cache;
	journal->inner = cache->store;
	journal->store = (struct store){
		.submit = submit,
		.token_limit = token_limit,
		.copy_max = cache->store->copy_max,
		.key_max = cache->store->key_max,
		.renames = cache->store->renames,
		.queue_max = background ? CLAMP(journal->bytes_max / 2, 1, cache->block_size) : 0,
	};
	event_init(&journal->wake);
	event_init(&journal->progress);
	nosleep_mutex_init(&journal->lock.mutex);
	pthread_mutex_init(&journal->append_lock.mutex, NULL);
	pthread_mutex_init(&journal->observer_lock.mutex, NULL);
	ASSUME_LOCKED(&journal->lock); /* no other thread can see it yet */
	journal->ended_at = clock_now();
	return journal;
}

/* Without @background, -ENOENT means that no earlier mount has left a journal. */
static int open_journal(struct cache *cache, bool background, struct journal **out, struct err *err)
{
	struct journal *journal = allocate(cache, background);
	int ret;

	if (!journal)
		return err_nomem(err);
	ret = journal_log_open(cache->disk, background,
			       MIN(journal->bytes_max / 8, LOG_SEGMENT_MAX), &journal->log, err)
		      ?: replay_log(journal, err);
	if (!ret &&
	    (workq_create("journal-read", READERS, &journal->readers) || scheduler_start(journal)))
		ret = err_set(err, -EAGAIN, "cannot start a thread");
	if (ret)
		journal_destroy(journal);
	else
		*out = journal;
	return ret;
}

int journal_start(struct cache *cache, bool background, struct err *err)
{
	struct journal **next = &cache->journal;
	int ret = open_journal(cache, background, next, err);

	while (!ret) {
		next = &(*next)->orphan;
		ret = open_journal(cache, false, next, err);
	}
	if (cache->journal)
		cache->store = &cache->journal->store;
	return ret == -ENOENT && (cache->journal || !background) ? 0 : ret;
}

struct journal *cache_journal(struct cache *cache)
{
	return cache->journal;
}

bool journal_is_queued(struct journal *journal, const char *key)
{
	if (!journal)
		return false;

	LOCK_GUARD(&journal->lock);
	return queue_last_write(queue_find(&journal->queue, key));
}

bool journal_has_failed(struct journal *journal, const char *key, const char *etag)
{
	const struct key_outcome *outcome;

	if (!journal)
		return false;

	LOCK_GUARD(&journal->lock);
	outcome = outcomes_find(&journal->outcomes, key);
	return outcome && outcome->error && *etag && strcmp(outcome->etag, etag) == 0;
}

void journal_resolve_etag(struct journal *journal, const char *key, char etag[STORE_ETAG_SIZE])
{
	if (journal) {
		LOCK_GUARD(&journal->lock);

		outcomes_to_stored(&journal->outcomes, key, etag);
	}
}

void journal_drop_etag(struct journal *journal, const char *key)
{
	if (journal) {
		LOCK_GUARD(&journal->lock);

		outcomes_drop(&journal->outcomes, key);
	}
}

void journal_observe(struct journal *journal, const struct journal_observer *observer)
{
	if (journal) {
		LOCK_GUARD(&journal->observer_lock);

		journal->observer = observer ? *observer : (struct journal_observer){ 0 };
	}
}

void journal_status(struct journal *journal, struct journal_status *out)
{
	*out = (struct journal_status){ 0 };
	for (; journal; journal = journal->orphan) {
		LOCK_GUARD(&journal->lock);

		out->changes += journal->queue.count;
		out->bytes += journal->queue.bytes;
		out->stalled |= journal->stalled;
	}
}
