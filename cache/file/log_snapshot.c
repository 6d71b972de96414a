#include "log_snapshot.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "upload/multipart.h"
#include "write/append_commit.h"
#include "write/dirty_snapshot.h"
#include "write/version_ancestry.h"

static void destroy(struct log_snapshot *snapshot)
{
	commit_doubt_clear(&snapshot->doubt);
	fields_free(&snapshot->target.meta);
	free(snapshot);
}

/* The key is borrowed. A rename cannot free it, since that begins by ending the snapshot. */
static int create(struct file *file, struct write_intent intent) REQUIRES(file_io_lock)
{
	struct log_snapshot *snapshot = calloc(1, sizeof(*snapshot));

	if (!snapshot)
		return -ENOMEM;
	snapshot->target = file->content.target;
	snapshot->target.meta = (struct fields){ 0 };
	snapshot->target.intent = intent;
	snapshot->target.is_draft = intent.kind == WRITE_WHOLE;
	snapshot->target.last_commit = &snapshot->last_commit;
	snapshot->last_commit = file->content.last_commit;
	snapshot->size = file->content.size;
	if (fields_copy(&snapshot->target.meta, &file->content.target.meta)) {
		destroy(snapshot);
		return -ENOMEM;
	}
	file->log.snapshot = snapshot;
	file->content.dirty->detached = true;

	LOCK_GUARD(&file->state_lock);
	file->history.overwrote = false; /* from here on it is about the later writes */
	return 0;
}

int snapshot_prepare(struct file *file, struct write_intent intent)
{
	struct dirty_file *dirty = file->content.dirty;
	int ret = file->log.snapshot ? 0 : create(file, intent);
	struct log_snapshot *snapshot = file->log.snapshot;

	if (ret)
		return ret;
	snapshot->borrows_upload = dirty->upload.id;
	ret = dirty_snapshot_take(dirty, snapshot->size, &snapshot->target, &snapshot->copy);
	snapshot->in_flight = !ret;
	if (ret && !snapshot->doubt.pending)
		snapshot_abandon(file);
	return ret;
}

enum {
	NOT_STORED = 1 /* a result: the key still holds what the snapshot is to replace */
};

static int judge_doubt(struct log_snapshot *snapshot, struct store_reply *head)
{
	struct commit_doubt *doubt = &snapshot->doubt;
	bool on_base = commit_doubt_is_about(doubt, snapshot->target.replaces);

	if (head->result || !on_base || !meta_same_write(&head->meta, &doubt->meta))
		return on_base && commit_doubt_is_about(doubt,
							head->result ? "" : head->object.etag)
			       ? NOT_STORED
			       : -ESTALE;
	if (!doubt->corrupt && head->object.size == doubt->size)
		return dirty_file_take_object(snapshot->copy, head, &snapshot->stored);
	/* The object is ours, but its bytes may be wrong, so overwrite it. */
	stpcpy(snapshot->target.replaces, head->object.etag);
	stpcpy(doubt->replaces, head->object.etag);
	return NOT_STORED;
}

/*
 * Find out what became of the attempt that is in doubt. Repeating it would not always tell, as its
 * success has taken away the base and the multipart upload that it needs.
 *
 * Return: 0 if it has been stored; NOT_STORED; -ESTALE if another client has changed the key; or
 * the error of the HEAD.
 */
static int resolve_doubt(struct log_snapshot *snapshot)
{
	struct store_req head = { .op = STORE_HEAD, .key = snapshot->target.key };
	bool outdated = snapshot->copy->upload.meta_outdated; /* of an upload that is borrowed */
	int ret;

	store_call(snapshot->copy->cache->store, &head);
	ret = store_report_unless_absent(&head) ?: judge_doubt(snapshot, &head.reply);
	snapshot->copy->upload.meta_outdated = outdated;
	store_req_fini(&head);
	return ret;
}

static int attempt(struct log_snapshot *snapshot)
{
	struct commit_doubt *doubt = &snapshot->doubt;
	int ret = doubt->pending ? resolve_doubt(snapshot) : NOT_STORED;

	snapshot->displaced = false;
	if (ret != NOT_STORED && ret != -ESTALE)
		return ret;
	if (snapshot->target.intent.kind == WRITE_APPEND)
		return append_commit(snapshot->copy, doubt, ret == -ESTALE, &snapshot->stored,
				     &snapshot->displaced);
	if (ret == NOT_STORED)
		ret = dirty_file_commit_or_doubt(snapshot->copy, doubt, &snapshot->stored);
	if (ret == -ESTALE) /* what becomes of this conflict is for the close to decide */
		commit_doubt_clear(doubt);
	return ret;
}

void snapshot_store(struct log_snapshot *snapshot)
{
	struct object_upload *upload = &snapshot->copy->upload;
	struct cache *cache = upload->cache;

	snapshot->result = attempt(snapshot);
	multipart_drain(upload);
	if (!snapshot->result || !snapshot->borrows_upload)
		multipart_abort(upload);
	snapshot->in_flight = false;
	event_signal(&cache->changed);
}

void snapshot_wait(struct file *file)
{
	struct event *changed = &file->cache->changed;

	for (uint64_t seen; seen = event_count(changed), file->log.snapshot->in_flight;)
		event_wait(changed, seen, FOREVER);
}

void snapshot_end_attempt(struct file *file)
{
	struct log_snapshot *snapshot = file->log.snapshot;

	if (snapshot->copy)
		dirty_snapshot_destroy(snapshot->copy, file->content.dirty);
	version_put(snapshot->stored);
	snapshot->copy = NULL;
	snapshot->stored = NULL;
	file->content.last_commit = snapshot->last_commit;
}

void snapshot_free(struct file *file)
{
	snapshot_end_attempt(file);
	destroy(file->log.snapshot);
	file->log.snapshot = NULL;
	file->content.dirty->detached = false;
}

/* Whether the snapshot is in doubt, and would begin with all of the base if it had been stored. */
static bool may_extend_base(const struct file *file) REQUIRES(file_io_lock)
{
	const struct commit_doubt *doubt = &file->log.snapshot->doubt;
	const struct dirty_file *dirty = file->content.dirty;

	return commit_doubt_is_about(doubt, file->content.target.replaces) &&
	       (!dirty->base || (!doubt->corrupt && dirty_file_extends_base(dirty)));
}

void snapshot_abandon(struct file *file)
{
	struct log_snapshot *snapshot = file->log.snapshot;
	bool may_be_stored, only_appends;

	if (!snapshot)
		return;
	snapshot_wait(file);
	may_be_stored = snapshot->doubt.pending || snapshot->stored;
	only_appends = snapshot->target.intent.kind == WRITE_APPEND;
	snapshot_end_attempt(file);
	/* Of several in one outage, the first is the likeliest to have reached the store. */
	if (!file->log.abandoned.writer && may_extend_base(file))
		file->log.abandoned = snapshot->doubt.attempt.names[0];
	file->content.dirty->upload.failure.doubted |= snapshot->doubt.corrupt;
	snapshot_free(file);
	file->log.may_be_stored |= may_be_stored;

	LOCK_GUARD(&file->state_lock);
	file->history.overwrote |= !only_appends;
}

bool snapshot_was_stored(struct file *file, const struct store_reply *head)
{
	struct ancestor ours = file->log.abandoned;
	struct ancestry theirs;

	if (head->result || !ours.writer)
		return false;
	ancestry_read(&head->meta, head->object.size, "", &theirs);
	return theirs.items[0].writer == ours.writer && theirs.items[0].commit == ours.commit;
}
