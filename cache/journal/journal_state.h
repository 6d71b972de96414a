/*
 * journal_state.h: struct journal, which the files of this folder share.
 *
 * Lock order: the observer's lock; the append lock; the locks of the log; the journal's lock. The
 * namespace's lock and a file's state lock may be held when the journal's lock is taken.
 */
#pragma once

#include "cache/journal.h"
#include "cache_state.h"
#include "outcomes.h"
#include "queue.h"

LOCK_CLASS(journal_lock);
LOCK_CLASS(journal_append_lock);
LOCK_CLASS(journal_observer_lock);

struct journal {
	/* These do not change. */
	struct store store;
	struct store *inner;
	struct cache *cache;
	struct journal_log *log;
	struct workq *senders, *readers;
	size_t changes_max;
	uint64_t bytes_max; /* of the log */
	/*
	 * A further queue that an earlier mount has left in the same cache_dir. It is sent too, but
	 * until then this mount sees no more of it than of another node's.
	 */
	struct journal *orphan;

	pthread_t scheduler;
	bool has_scheduler;
	atomic_bool stopping;
	struct event wake;     /* for the scheduler */
	struct event progress; /* for those who wait: a change has ended, or the log has shrunk */

	/*
	 * The log could not be written or flushed, so a replay might repeat what has been done.
	 * Until the queue is empty and the log is gone, nothing is queued and nothing is written
	 * around it.
	 */
	atomic_bool log_failed;

	/*
	 * Held from deciding on a change to the queue until it is in both the log and the queue, so
	 * that a replay meets the changes in the same order and state. Taking a change for sending
	 * needs it too, since that change can then no longer be superseded.
	 */
	struct journal_append_lock append_lock;

	struct journal_lock lock; /* nothing sleeps under it */
	struct change_queue queue GUARDED_BY(journal_lock);
	struct outcome_table outcomes GUARDED_BY(journal_lock);
	struct journal_watch *waiters GUARDED_BY(journal_lock);
	struct journal_watch *source_watches GUARDED_BY(journal_lock);
	uint64_t last_id GUARDED_BY(journal_lock);
	unsigned writes_taken GUARDED_BY(journal_lock), batches_taken GUARDED_BY(journal_lock);
	int64_t ended_at GUARDED_BY(journal_lock); /* when a change last ended */
	bool stalled GUARDED_BY(journal_lock);
	bool backlog GUARDED_BY(
		journal_lock); /* the last round took all that the senders had room for */
	bool has_urgent GUARDED_BY(journal_lock); /* a waiter has marked a change */
	/* The last record of an end that a later change depends on. */
	uint64_t needed_end GUARDED_BY(journal_lock);

	struct journal_observer_lock observer_lock; /* held during a callback */
	struct journal_observer observer GUARDED_BY(journal_observer_lock);
};
