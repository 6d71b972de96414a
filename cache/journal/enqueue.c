#include "enqueue.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "collapse.h"
#include "disk/cache_dir.h"
#include "forward.h"
#include "source_watch.h"
#include "wait.h"
#include "write_through.h"

/*
 * A change is held back for this long, unless somebody waits. Programs often give a new file
 * attributes or its final name just after closing it.
 */
#define HOLD_TIME (50 * MSEC)
#define DELETE_HOLD_TIME (100 * MSEC) /* so that a batch can grow */

enum {
	NOT_QUEUED = 1, /* a result: the request has to be written through */
	ETAG_RANDOM_BYTES = 12
};

static struct change *change_from(const struct store_req *req)
{
	enum change_kind kind = req->op == STORE_PUT	? CHANGE_PUT
				: req->op == STORE_COPY ? CHANGE_COPY
							: CHANGE_DELETE;
	bool inherits_elsewhere = req->predecessor && strcmp(req->predecessor, req->key) != 0;
	const char *source = req->source ?: inherits_elsewhere ? req->predecessor : NULL;
	struct change *change = change_create(kind, req->key, source, req->predecessor);
	uint8_t random[ETAG_RANDOM_BYTES];

	if (!change || kind == CHANGE_DELETE)
		return change;
	random_bytes(random, sizeof(random));
	hex_encode(random, sizeof(random), stpcpy(change->object.etag, ETAG_PROVISIONAL));
	change->object.size = kind == CHANGE_PUT ? req->data.len : req->size;
	change->object.mtime = time(NULL);
	change->intent = req->intent;
	if ((req->meta && fields_copy(&change->meta, req->meta)) ||
	    (req->base_meta && fields_copy(&change->base_meta, req->base_meta))) {
		change_put(change);
		return NULL;
	}
	return change;
}

/*
 * A rename would not check its target, but a queued one does, as it may be sent much later. The
 * condition is then the version that this mount has seen there.
 */
static int set_condition_locked(struct journal *journal, struct store_req *req,
				struct change *change) REQUIRES(journal_lock)
{
	const struct change *last = queue_last_write(queue_find(&journal->queue, req->key));
	const char *wanted = req->if_match ?: req->if_absent ? "" : ETAG_ANY;
	bool checked = !req->only_if_repeated && strcmp(wanted, ETAG_ANY) != 0;

	snprintf(change->replaces, sizeof(change->replaces), "%s",
		 last ? last->object.etag : wanted);
	if (last && last->kind == CHANGE_DELETE && change->kind == CHANGE_DELETE)
		return err_set(&req->reply.err, -ENOENT, "the object has been deleted");
	if (last ? !checked || strcmp(wanted, last->object.etag) == 0
		 : outcomes_to_stored(&journal->outcomes, req->key, change->replaces))
		return 0;
	if (!checked)
		return NOT_QUEUED;
	return err_set(&req->reply.err, -ESTALE, "the object has been replaced");
}

static int set_source_locked(struct journal *journal, struct store_req *req, struct change *change)
	REQUIRES(journal_lock)
{
	struct change *from = queue_last_write(queue_find(&journal->queue, req->source));

	snprintf(change->source_etag, sizeof(change->source_etag), "%s", req->source_etag);
	if (from ? strcmp(from->object.etag, req->source_etag) != 0
		 : !outcomes_to_stored(&journal->outcomes, req->source, change->source_etag))
		return err_set(&req->reply.err, -ESTALE, "the source has been replaced");
	if (from)
		collapse_into_put(change, from);
	return 0;
}

/* Work out the conditions of @change, and what it supersedes. */
static int plan(struct journal *journal, struct store_req *req, struct change *change)
{
	LOCK_GUARD(&journal->lock);
	int ret = set_condition_locked(journal, req, change);

	change->due_at =
		clock_now() + (change->kind == CHANGE_DELETE ? DELETE_HOLD_TIME : HOLD_TIME);
	change->fresh_until = clock_now() + journal->cache->timeout;
	if (etag_is_provisional(change->replaces))
		change->meta_hash = 0; /* the stored metadata is not known yet */
	if (!ret && req->source)
		ret = set_source_locked(journal, req, change);
	else if (!ret && change->source)
		collapse_predecessor(change,
				     queue_last_write(queue_find(&journal->queue, change->source)));
	if (!ret && change->kind == CHANGE_DELETE)
		ret = source_watch_check_locked(journal, req);
	if (!ret &&
	    (collapse_with_last(&journal->queue, change) || queue_prepare(&journal->queue, change)))
		ret = err_nomem(&req->reply.err);
	return ret;
}

static int record_and_add(struct journal *journal, struct store_req *req, struct change *change)
{
	struct journal_record record = { .data.len = req->op == STORE_PUT ? req->data.len : 0 };
	bool was_empty;
	int ret;

	record.data.crc = cache_crc32c(req->data.addr ?: "", record.data.len);

	LOCK_GUARD(&journal->append_lock);
	ret = journal->log_failed ? NOT_QUEUED : plan(journal, req, change);
	if (ret)
		return ret;
	change_encode(change, NULL, &record.fields);
	ret = journal_log_append(journal->log, &record, req->data.addr, false);
	fields_free(&record.fields);
	if (ret)
		log_debug("\"%s\" cannot be added to the journal: %s", req->key, strerror(-ret));
	LOCK(&journal->lock);
	was_empty = !journal->queue.count;
	if (ret) {
		queue_unprepare(&journal->queue, change);
	} else {
		change_set_record(change, &record);
		journal->last_id = change->id;
		queue_add(&journal->queue, change_get(change));
	}
	UNLOCK(&journal->lock);
	if (was_empty)
		event_signal(&journal->wake);
	return ret ? NOT_QUEUED : 0;
}

static bool can_queue(const struct journal *journal, const struct store_req *req)
{
	const char *predecessor = req->predecessor;

	if (!journal->store.queue_max || req->write_through || req->version)
		return false;
	if (req->op == STORE_PUT &&
	    (req->data.len > journal->store.queue_max || (req->data.len && !req->data.addr)))
		return false;
	/* Such a store changes a large object's attributes at once, and can then rename it too. */
	if (req->op == STORE_COPY && journal->store.renames && req->size > journal->store.queue_max)
		return false;
	return !predecessor || !req->source || strcmp(predecessor, req->key) == 0 ||
	       strcmp(predecessor, req->source) == 0;
}

/* Return: the request's result, or NOT_QUEUED. */
static int try_to_queue(struct journal *journal, struct store_req *req, uint64_t meta_hash)
{
	struct change *change;
	int ret;

	if (!can_queue(journal, req))
		return NOT_QUEUED;
	if (wait_for_room(journal, req->op == STORE_PUT ? req->data.len : 0)) {
		req->reply.expired = true;
		return err_set(&req->reply.err, -EIO, "the queue is full, and cannot be stored");
	}
	change = change_from(req);
	if (!change)
		return err_nomem(&req->reply.err);
	change->meta_hash = meta_hash;
	ret = record_and_add(journal, req, change);
	if (!ret)
		req->reply.object = change->object;
	change_put(change);
	return ret;
}

void enqueue_request(struct journal *journal, struct store_req *req)
{
	int ret = try_to_queue(journal, req, 0);

	if (ret == NOT_QUEUED)
		write_through_request(journal, req);
	else
		end_request(req, ret);
}

/* A victim that cannot be queued is left to the caller, who then deletes it by itself. */
void enqueue_delete_many(struct journal *journal, struct store_req *req)
{
	int ret = 0;

	for (size_t i = 0; i < req->victim_count; i++) {
		struct store_victim *victim = &req->victims[i];
		struct store_req one = { .op = STORE_DELETE,
					 .key = victim->key,
					 .if_match = *victim->etag ? victim->etag : NULL };

		if (ret != -EIO)
			ret = try_to_queue(journal, &one, victim->meta_hash);
		victim->result = ret == -ENOENT ? 0 : ret == NOT_QUEUED ? -EOPNOTSUPP : ret;
	}
	end_request(req, 0);
}
