#include "settle.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "contents.h"
#include "kept_changes/inventory.h"
#include "source_watch.h"
#include "wait.h"

/* The source of a failed copy stays in the store, so only a small one is kept on the host too. */
#define KEPT_COPY_MAX (256 * MIB)

bool settle_in_memory_locked(struct journal *journal, struct change *change,
			     const struct change_outcome *outcome)
{
	bool moot = outcome->error && queue_is_overwritten(change);
	bool recorded = moot || outcomes_set(&journal->outcomes, change, outcome);

	if (outcome->error && !moot && change_reads_other_key(change))
		source_watch_note_failure_locked(journal, change->source, outcome->error);
	queue_end(&journal->queue, change, outcome);
	return recorded;
}

static bool record_outcome(struct journal *journal, struct change *change,
			   const struct change_outcome *outcome)
{
	LOCK_GUARD(&journal->append_lock);
	struct journal_record record = { 0 };
	bool recorded;
	int ret;

	change_encode(change, outcome, &record.fields);
	ret = journal_log_append(journal->log, &record, NULL, true);
	fields_free(&record.fields);
	if (!ret)
		journal_extent_release(&record.data);
	else if (!atomic_exchange(&journal->log_failed, true))
		log_error("cannot write the journal, so commits wait for the store: %s",
			  strerror(-ret));
	LOCK(&journal->lock);
	if (!ret && (change->write.next || change->read.next))
		journal->needed_end = record.sequence;
	recorded = settle_in_memory_locked(journal, change, outcome);
	journal->ended_at = clock_now();
	journal->stalled = false;
	UNLOCK(&journal->lock);
	return recorded;
}

/*
 * With @undone, the mount has shown something that the bucket does not have. A wait ends by taking
 * the observer's lock, so a program that has waited sees the truth.
 */
static void settle(struct journal *journal, struct change *change,
		   const struct change_outcome *outcome, bool undone)
{
	LOCK_GUARD(&journal->observer_lock);

	change_get(change);
	if ((!record_outcome(journal, change, outcome) || undone) && journal->observer.undone)
		journal->observer.undone(journal->observer.context, change->key);
	change_put(change);
	event_signal(&journal->progress);
}

void settle_stored(struct journal *journal, struct change *change, const char *etag)
{
	struct change_outcome outcome = { 0 };

	stpcpy(outcome.etag, etag);
	settle(journal, change, &outcome, false);
}

void settle_outdone(struct journal *journal, struct change *change, const char *etag)
{
	struct change_outcome outcome = { 0 };

	stpcpy(outcome.etag, etag);
	settle(journal, change, &outcome, true);
}

void settle_skipped(struct journal *journal, struct change *change)
{
	bool withdrawn = etag_is_provisional(change->replaces);

	log_warn("\"%s\" is not deleted after all: %s", change->key,
		 withdrawn ? "a change before that has failed" : "somebody else has written it");
	settle(journal, change, &(struct change_outcome){ .error = withdrawn ? -EIO : 0 }, true);
}

static int describe(const struct journal *journal, const struct change *change, struct kept *kept)
{
	bool has_base =
		!etag_is_provisional(change->replaces) && strcmp(change->replaces, ETAG_ANY) != 0;

	kept->origin = strdup(disk_config(journal->cache->disk)->origin);
	kept->key = strdup(change->key);
	kept->size = change->object.size;
	kept->time = clock_wall();
	stpcpy(kept->base.etag, has_base ? change->replaces : "");
	if (!kept->path || !kept->origin || !kept->key)
		return -ENOMEM;
	return fields_copy(&kept->meta, &change->meta)
		       ?: kept->size ? kept_add_range(kept, KEPT_ON_DISK, kept->size, NULL)
				     : 0;
}

static int keep_bytes(struct journal *journal, struct change *change, enum kept_cause cause,
		      const char *why)
{
	struct kept *kept = kept_create();
	struct kept_writer writer;
	int ret = kept ? contents_save(journal, change, &writer) : -ENOMEM;

	if (ret) {
		kept_free(kept);
		return ret;
	}
	kept->cause = cause;
	kept->error = why ? strdup(why) : NULL;
	kept->path = strdup(writer.path);
	ret = describe(journal, change, kept)
		      ?: kept_writer_link(&writer) ?: kept_write_manifest(journal->cache, kept);
	kept->fd = kept_writer_end(&writer);
	if (ret && writer.named) {
		kept_unlink(kept);
	} else if (!ret) {
		log_warn("\"%s\": the whole file is kept as %s" KEPT_DATA_SUFFIX
			 "; see \"s3rdmafs recover\"",
			 kept->key, kept->path);
		kept_inventory_add(journal->cache, kept);
	}
	kept_free(kept);
	return ret;
}

/* A directory's marker and a change of attributes have no bytes of their own. */
static bool has_bytes_to_keep(const struct change *change, enum kept_cause cause)
{
	if (change->kind == CHANGE_PUT)
		return !change_is_to_marker(change);
	return change_reads_other_key(change) && cause != KEPT_JOURNAL && change->object.size &&
	       change->object.size <= KEPT_COPY_MAX;
}

static bool is_moot(struct journal *journal, const struct change *change)
{
	LOCK_GUARD(&journal->lock);

	return queue_is_overwritten(change);
}

static void report_failure(struct cache *cache, const struct change *change, const char *why)
{
	const char *what = change->kind == CHANGE_DELETE ? "deleted" : "stored";

	log_error("\"%s\" was not %s: %s", change->key, what, why);
	kept_count_failure(cache, change->key, why);
}

/* If a later change overwrites the key anyway, that one takes over the condition and the risk. */
int settle_failed(struct journal *journal, struct change *change, int error, enum kept_cause cause,
		  const char *why)
{
	bool moot = is_moot(journal, change);
	int ret = !moot && has_bytes_to_keep(change, cause)
			  ? keep_bytes(journal, change, cause, why)
			  : 0;

	if (ret && ret != -ENODATA && change->kind == CHANGE_PUT) {
		log_error("\"%s\" was not stored (%s), and stays in the journal, as it cannot be "
			  "kept elsewhere: %s",
			  change->key, why, strerror(-ret));
		return ret;
	}
	if (!moot)
		report_failure(journal->cache, change, why);
	settle(journal, change, &(struct change_outcome){ .error = error }, !moot);
	return 0;
}

void settle_later(struct journal *journal, struct change *change, int64_t pause)
{
	LOCK(&journal->lock);
	change->taken = false;
	change->fresh_until = 0;
	change->due_at = clock_now() + pause;
	journal->stalled = true;
	wait_note_expiry_locked(journal, change->key);
	UNLOCK(&journal->lock);
	event_signal(&journal->progress);
}
