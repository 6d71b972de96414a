#include "scheduler.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "send.h"

#define TICK (20 * MSEC) /* how often the queue is looked at while it has changes */
#define FLUSH_PERIOD SEC /* the longest that a change waits to be flushed */
#define IDLE_TIME SEC	 /* an empty log is removed after this long */

enum {
	SENDERS = 64,
	/* Taking more than can be sent at once keeps the senders busy during a flush. */
	WRITES_TAKEN_MAX = 2 * SENDERS,
	BATCHES_MAX = 4,
	OFFERS_MAX = 1024, /* to the observer, in one round */
};

static void run_write(struct work *work)
{
	struct change *change = container_of(work, struct change, work);
	struct journal *journal = change->journal;
	bool hungry;

	send_write(journal, change);
	LOCK(&journal->lock);
	/* Otherwise the next tick is soon enough. */
	hungry = --journal->writes_taken <= SENDERS + SENDERS / 4 &&
		 (journal->backlog || journal->waiters);
	UNLOCK(&journal->lock);
	if (hungry)
		event_signal(&journal->wake);
}

static void run_deletes(struct work *work)
{
	struct change *first = container_of(work, struct change, work);
	struct journal *journal = first->journal;

	send_deletes(journal, first);
	LOCK(&journal->lock);
	journal->batches_taken--;
	UNLOCK(&journal->lock);
	event_signal(&journal->wake);
}

/* The changes that one round takes, linked by @next_taken. */
struct taken_changes {
	struct change *first, **end;
	size_t count;
	uint64_t last_id;
};

/*
 * Take up to @limit of the changes in @list that are ready and due. While anybody waits, a change
 * that has not been tried yet is due at once. So is a delete that can join another.
 */
static void take_locked(struct journal *journal, struct change *list, size_t limit,
			bool urgent_only, struct taken_changes *taken) REQUIRES(journal_lock)
{
	int64_t now = clock_now();

	for (struct change *each = list; each && taken->count < limit; each = each->next) {
		bool joins_batch = each->kind == CHANGE_DELETE && taken->count;
		bool due =
			each->due_at <= now || ((journal->waiters || joins_batch) && !each->sent);

		if (each->taken || !due || (urgent_only && !each->urgent) ||
		    !queue_is_ready(&journal->queue, each))
			continue;
		each->taken = each->sent = true;
		each->journal = journal;
		each->next_taken = NULL;
		*taken->end = each;
		taken->end = &each->next_taken;
		taken->count++;
		taken->last_id = MAX(MAX(taken->last_id, each->id), journal->needed_end);
	}
}

/*
 * While one batch is on its way, the next waits until it has grown, or else each round would send a
 * few deletes. It does not keep a program waiting for that.
 */
static bool batch_is_due_locked(const struct journal *journal) REQUIRES(journal_lock)
{
	const struct change *each = journal->queue.deletes;
	size_t untaken = 0;

	if (!each || journal->batches_taken == BATCHES_MAX ||
	    (journal->queue.writes && journal->queue.writes->order < each->order))
		return false;
	for (; each && journal->batches_taken && untaken < STORE_DELETE_MAX / BATCHES_MAX;
	     each = each->next)
		untaken += !each->taken;
	return !journal->batches_taken || each || journal->has_urgent;
}

static void take_changes(struct journal *journal, struct taken_changes *writes,
			 struct taken_changes *deletes)
{
	LOCK_GUARD(&journal->append_lock);
	size_t room;

	LOCK(&journal->lock);
	room = WRITES_TAKEN_MAX - journal->writes_taken;
	journal->has_urgent &= journal->waiters != NULL;
	if (journal->has_urgent)
		take_locked(journal, journal->queue.writes, room, true, writes);
	take_locked(journal, journal->queue.writes, room, false, writes);
	if (batch_is_due_locked(journal))
		take_locked(journal, journal->queue.deletes, STORE_DELETE_MAX, false, deletes);
	journal->backlog = writes->count == room;
	journal->writes_taken += writes->count;
	journal->batches_taken += deletes->count > 0;
	UNLOCK(&journal->lock);
}

/* After a failed flush the changes are sent all the same, as the store is the safer place. */
static void flush(struct journal *journal, uint64_t sequence)
{
	int ret = journal_log_sync(journal->log, sequence);

	if (ret && !atomic_exchange(&journal->log_failed, true))
		log_error("cannot flush the journal, so commits wait for the store: %s",
			  strerror(-ret));
}

/* Return: when to look again at the earliest, which is later if many changes are blocked. */
static int64_t dispatch(struct journal *journal)
{
	struct taken_changes writes = { .end = &writes.first }, deletes = { .end = &deletes.first };
	int64_t began = clock_now(), next_at;

	take_changes(journal, &writes, &deletes);
	next_at = MIN(clock_throttle(began), began + FLUSH_PERIOD / 4);
	flush(journal, MAX(writes.last_id, deletes.last_id));
	for (struct change *each = writes.first, *next; each; each = next) {
		next = each->next_taken;
		each->work.run = run_write;
		workq_add(journal->senders, &each->work);
	}
	if (deletes.first) {
		deletes.first->work.run = run_deletes;
		workq_add(journal->senders, &deletes.first->work);
	}
	return next_at;
}

/* A writer may be waiting for the space of the newest segment, so that ends the idle time. */
static bool is_empty_since(struct journal *journal, int64_t time)
{
	LOCK_GUARD(&journal->lock);

	return !journal->queue.count && (journal->ended_at <= time || journal->waiters);
}

/* A log that can neither be written nor removed would keep every writer waiting for ever. */
static void fail_waiters(struct journal *journal)
{
	LOCK_GUARD(&journal->lock);

	for (struct journal_watch *watch = journal->waiters; watch; watch = watch->next)
		watch->error = -EIO;
}

static void trim(struct journal *journal, int64_t idle_time)
{
	uint64_t size = journal_log_size(journal->log);
	bool failed = journal->log_failed;
	LOCK_GUARD(&journal->append_lock);
	bool all = is_empty_since(journal, clock_now() - (failed ? 0 : idle_time));

	if (journal_log_trim(journal->log, all)) {
		if (failed && all)
			fail_waiters(journal);
		journal->log_failed = failed = true;
	}
	if (all && !journal_log_size(journal->log))
		journal->log_failed = false;
	if (journal_log_size(journal->log) < size || failed)
		event_signal(&journal->progress);
}

static bool next_surplus_key(struct journal *journal, size_t limit, char key[STORE_KEY_MAX + 1])
{
	LOCK_GUARD(&journal->lock);
	const struct key_outcome *oldest = HASH_COUNT(journal->outcomes.all) > limit
						   ? outcomes_rotate(&journal->outcomes)
						   : NULL;

	if (oldest)
		stpcpy(key, oldest->key);
	return oldest;
}

static void prune_outcomes(struct journal *journal)
{
	LOCK_GUARD(&journal->observer_lock);
	const struct journal_observer *observer = &journal->observer;
	char key[STORE_KEY_MAX + 1];

	for (int i = 0; i < OFFERS_MAX && observer->offer_etag &&
			next_surplus_key(journal, observer->etags_max, key);
	     i++)
		observer->offer_etag(observer->context, key);
}

static void *run_scheduler(void *arg)
{
	struct journal *journal = arg;
	int64_t dispatch_at = 0, flush_at = 0, tidy_at = 0;

	for (uint64_t seen; seen = event_count(&journal->wake), !journal->stopping;) {
		int64_t now = clock_now();

		if (now >= dispatch_at)
			dispatch_at = dispatch(journal);
		if (now >= flush_at) {
			flush(journal, UINT64_MAX);
			flush_at = now + FLUSH_PERIOD;
		}
		if (now >= tidy_at) {
			trim(journal, IDLE_TIME);
			prune_outcomes(journal);
			tidy_at = now + TICK;
		}
		event_wait(&journal->wake, seen,
			   journal_log_size(journal->log) || journal->log_failed
				   ? clock_now() + TICK
				   : FOREVER);
	}
	return NULL;
}

int scheduler_start(struct journal *journal)
{
	int ret = workq_create("journal-send", SENDERS + BATCHES_MAX, &journal->senders)
			  ?: thread_start(&journal->scheduler, "journal", run_scheduler, journal);

	journal->has_scheduler = !ret;
	return ret;
}

void scheduler_stop(struct journal *journal)
{
	journal->stopping = true;
	event_signal(&journal->wake);
	if (journal->has_scheduler)
		pthread_join(journal->scheduler, NULL);
	if (journal->senders)
		workq_destroy(journal->senders);
	if (journal->has_scheduler) {
		trim(journal, 0);
		flush(journal, UINT64_MAX);
	}
}
