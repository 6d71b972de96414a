#include "wait.h"

#include "base/clock.h"

struct journal_wait {
	struct journal_watch watch;
	bool (*is_over)(struct journal *journal, const struct journal_wait *wait);
	uint64_t last_id; /* of the changes that were queued when the wait began */
	uint64_t len;
};

void wait_note_expiry_locked(struct journal *journal, const char *key)
{
	bool no_progress = clock_now() - journal->ended_at >= journal->cache->timeout;

	for (struct journal_watch *watch = journal->waiters; watch; watch = watch->next)
		if (no_progress || scope_covers(watch->scope, key))
			watch->error = -EIO;
}

static void hurry_locked(struct journal *journal, struct change *change) REQUIRES(journal_lock)
{
	if (change)
		change->urgent = journal->has_urgent = true;
}

static int wait_until(struct journal *journal, struct journal_wait *wait)
{
	int ret = 0;

	LOCK(&journal->lock);
	wait->last_id = journal->last_id;
	DL_APPEND(journal->waiters, &wait->watch);
	for (bool woken = false; !ret; woken = true) {
		uint64_t seen = event_count(&journal->progress);

		if (wait->is_over(journal, wait))
			break;
		ret = wait->watch.error;
		UNLOCK(&journal->lock);
		if (!woken)
			event_signal(&journal->wake);
		if (!ret)
			event_wait(&journal->progress, seen, FOREVER);
		LOCK(&journal->lock);
	}
	DL_DELETE(journal->waiters, &wait->watch);
	UNLOCK(&journal->lock);
	return ret;
}

/* A journal whose log has failed queues nothing, so there is no room to wait for. */
static bool has_room(struct journal *journal, const struct journal_wait *wait)
	REQUIRES(journal_lock)
{
	return journal->log_failed ||
	       (journal->queue.count < journal->changes_max &&
		journal_log_size(journal->log) + wait->len <= journal->bytes_max);
}

int wait_for_room(struct journal *journal, uint64_t len)
{
	return wait_until(journal, &(struct journal_wait){
					   .watch.scope = "", .is_over = has_room, .len = len });
}

/*
 * Look for changes in the wait's scope that it has to wait for. With @hurry, find them all and
 * make them urgent. Return: whether there are any.
 */
static bool find_awaited(struct journal *journal, const char *scope, uint64_t last_id, bool hurry)
	REQUIRES(journal_lock)
{
	const struct change_queue *queue = &journal->queue;
	bool found = false;

	for (size_t at = queue_seek(queue, scope);
	     at < queue->key_count && scope_covers(scope, queue->keys[at]->key) &&
	     (hurry || !found);
	     at++) {
		for (struct key_use *use = queue->keys[at]->uses; use; use = use->next) {
			if (use == &use->change->write && use->change->oldest <= last_id) {
				hurry_locked(journal, hurry ? use->change : NULL);
				found = true;
			}
		}
	}
	return found;
}

static bool scope_is_stored(struct journal *journal, const struct journal_wait *wait)
	REQUIRES(journal_lock)
{
	return !find_awaited(journal, wait->watch.scope, wait->last_id, false);
}

int wait_for_scope(struct journal *journal, const char *scope, enum journal_patience patience)
{
	bool awaited, hopeless;
	int ret;

	LOCK(&journal->lock);
	awaited = find_awaited(journal, scope, journal->last_id, true);
	hopeless = journal->stalled && patience == JOURNAL_UNLESS_STALLED;
	UNLOCK(&journal->lock);
	if (awaited && hopeless)
		return -EIO;
	ret = wait_until(journal, &(struct journal_wait){ .watch.scope = scope,
							  .is_over = scope_is_stored });

	LOCK_GUARD(&journal->observer_lock); /* see settle() */
	return ret;
}

int journal_wait(struct journal *journal, const char *scope, enum journal_patience patience)
{
	int error = 0;

	for (; journal; journal = journal->orphan) {
		int ret = wait_for_scope(journal, scope, patience);
		LOCK_GUARD(&journal->lock);

		ret = ret ?: outcomes_report(&journal->outcomes, scope);
		error = error ?: ret;
	}
	return error;
}

int journal_drain(struct journal *journal)
{
	int ret = 0;

	for (; journal && !ret; journal = journal->orphan)
		ret = wait_for_scope(journal, "", JOURNAL_PATIENTLY);
	return ret;
}

int journal_wait_version(struct journal *journal, const char *key, const char *etag)
{
	const struct key_outcome *outcome;
	int ret;

	if (!journal)
		return 0;
	ret = wait_for_scope(journal, key, JOURNAL_PATIENTLY);

	LOCK_GUARD(&journal->lock);
	outcome = outcomes_find(&journal->outcomes, key);
	if (ret || !outcome)
		return ret;
	ret = outcomes_report(&journal->outcomes, key);
	return ret ?: strcmp(outcome->etag, etag) == 0 ? outcome->error : 0;
}

static bool key_is_stored(struct journal *journal, const struct journal_wait *wait)
	REQUIRES(journal_lock)
{
	struct change *last = queue_last_write(queue_find(&journal->queue, wait->watch.scope));

	hurry_locked(journal, last);
	return !last;
}

int wait_for_key(struct journal *journal, const char *key)
{
	return wait_until(journal,
			  &(struct journal_wait){ .watch.scope = key, .is_over = key_is_stored });
}

static bool scope_is_unused(struct journal *journal, const struct journal_wait *wait)
	REQUIRES(journal_lock)
{
	const struct change_queue *queue = &journal->queue;

	for (size_t at = queue_seek(queue, wait->watch.scope);
	     at < queue->key_count && scope_covers(wait->watch.scope, queue->keys[at]->key); at++) {
		if (queue->keys[at]->uses) {
			hurry_locked(journal, queue->keys[at]->uses->change);
			return false;
		}
	}
	return true;
}

int wait_until_unused(struct journal *journal, const char *scope)
{
	return wait_until(journal, &(struct journal_wait){ .watch.scope = scope,
							   .is_over = scope_is_unused });
}

static bool way_is_clear(struct journal *journal, const struct journal_wait *wait)
	REQUIRES(journal_lock)
{
	struct change *first = queue_blocker(&journal->queue, wait->watch.scope, UINT64_MAX, false);

	hurry_locked(journal, first);
	return !first && !journal->log_failed;
}

int wait_to_write_through(struct journal *journal, const char *key)
{
	for (;;) {
		int ret = wait_until(journal, &(struct journal_wait){ .watch.scope = key,
								      .is_over = way_is_clear });

		if (ret || !journal_log_sync(journal->log, UINT64_MAX))
			return ret;
		journal->log_failed = true;
		event_signal(&journal->wake);
	}
}
