#include "replay.h"

#include <string.h>

#include "base/log.h"
#include "settle.h"

/*
 * The record of a change's beginning may have been trimmed. Its end still matters to the changes
 * that build on it, so it then joins the queue just in order to leave it.
 */
static int apply(struct journal *journal, struct change *change,
		 const struct change_outcome *outcome)
{
	LOCK_GUARD(&journal->lock);
	struct change *queued = queue_find_change(&journal->queue, change->key, change->id);

	if (!queued) {
		if (queue_prepare(&journal->queue, change))
			return -ENOMEM;
		change->sent = true;
		queued = change_get(change);
		queue_add(&journal->queue, queued);
	}
	journal->last_id = MAX(journal->last_id, change->id);
	if (outcome)
		settle_in_memory_locked(journal, queued, outcome);
	return 0;
}

static int replay_record(void *context, const struct journal_record *record)
{
	struct journal *journal = context;
	struct change_outcome outcome;
	struct change *change;
	bool ended;
	int ret;

	if (!record->fields.count)
		return 0;
	ret = change_decode(journal->log, record, &change, &ended, &outcome);
	if (ret)
		return ret;
	ret = apply(journal, change, ended ? &outcome : NULL);
	change_put(change);
	return ret;
}

static struct change *first_change(struct journal *journal)
{
	LOCK_GUARD(&journal->lock);
	struct change *write = journal->queue.writes, *removal = journal->queue.deletes;

	return write && (!removal || write->order < removal->order) ? write : removal;
}

static int salvage(struct journal *journal)
{
	int ret = 0;

	log_error("the journal that an earlier mount has left is damaged, so none of it is sent");
	for (struct change *each; !ret && (each = first_change(journal));)
		ret = settle_failed(journal, each, -EIO, KEPT_JOURNAL, "the journal is damaged");
	return ret ?: journal_log_trim(journal->log, true);
}

int replay_log(struct journal *journal, struct err *err)
{
	struct journal_status status;
	bool damaged = false;
	int ret = journal_log_replay(journal->log, replay_record, journal, &damaged);

	LOCK(&journal->lock);
	outcomes_clear(&journal->outcomes); /* nobody knows those provisional ETags any more */
	status.changes = journal->queue.count;
	UNLOCK(&journal->lock);
	if (!ret && damaged)
		ret = salvage(journal);
	else if (!ret && status.changes)
		log_info("storing the changes that an earlier mount has left in the journal: %ju",
			 (uintmax_t)status.changes);
	return ret ? err_set(err, ret, "cannot take over the journal of an earlier mount: %s",
			     strerror(-ret))
		   : 0;
}
