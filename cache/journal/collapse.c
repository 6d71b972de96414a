#include "collapse.h"

#include <stdlib.h>
#include <string.h>

#include "upload/race_rule.h"

/* Bytes that are on their way to the store are sent a second time only if they are this few. */
#define RESEND_MAX MIB

void collapse_into_put(struct change *copy, struct change *from)
{
	bool inherits = copy->predecessor == copy->source;

	/* The tags and ACL of a stored predecessor pass only through the object that @from makes.
	 */
	if (from->kind != CHANGE_PUT || (from->sent && from->data.len > RESEND_MAX) ||
	    (inherits && from->predecessor))
		return;
	if (inherits) {
		copy->predecessor = NULL;
		fields_free(&copy->base_meta);
	}
	copy->kind = CHANGE_PUT;
	free(copy->source);
	copy->source = NULL;
	*copy->source_etag = '\0';
	copy->data = from->data;
	journal_extent_hold(&copy->data);
	copy->oldest = from->oldest;
	copy->urgent = from->urgent;
	from->shared = true;
}

void collapse_predecessor(struct change *put, const struct change *from)
{
	if (!from || from->kind != CHANGE_PUT || from->predecessor)
		return;
	free(put->source);
	put->source = put->predecessor = NULL;
	fields_free(&put->base_meta);
	put->oldest = from->oldest;
}

static bool may_supersede(const struct change_queue *queue, const struct change *change,
			  const struct change *last)
{
	if (last->sent || last->write.next || change_reads_other_key(change))
		return false;
	/* A delete that waits for these bytes would not wait for them under their new name. */
	if (last->shared && queue->last_removal > last->order)
		return false;
	switch (change->kind) {
	case CHANGE_DELETE:
		return true;
	case CHANGE_COPY:
		return last->kind == CHANGE_COPY;
	default:
		/* A file or directory that has had this name since may be waiting for the delete.
		 */
		if (last->kind == CHANGE_DELETE)
			return !queue_blocker(queue, change->key, UINT64_MAX, true);
		return !change_reads_other_key(last);
	}
}

/* @change gives new metadata to what @last copies, so it can make that copy itself. */
static int take_source(struct change *change, const struct change *last)
{
	char *source = strdup(last->source);

	if (!source)
		return -ENOMEM;
	free(change->source);
	change->source = source;
	stpcpy(change->source_etag, last->source_etag);
	return 0;
}

int collapse_with_last(const struct change_queue *queue, struct change *change)
{
	const struct change *last = queue_last_write(queue_find(queue, change->key));

	if (!last || !may_supersede(queue, change, last))
		return 0;
	if (change->kind == CHANGE_COPY && take_source(change, last))
		return -ENOMEM;
	change->supersedes = last->id;
	stpcpy(change->replaces, last->replaces);
	change->oldest = MIN(change->oldest ?: UINT64_MAX, last->oldest);
	change->urgent |= last->urgent;
	/* A write keeps its place, so that the deletes that were waiting for it still do. */
	if (change->kind != CHANGE_DELETE && last->kind != CHANGE_DELETE) {
		change->intent = race_join_intents(last->intent, change->intent);
		change->order = last->order;
		change->due_at = last->due_at;
	}
	if (!change->predecessor)
		return 0;
	if (last->predecessor)
		change->predecessor = last->predecessor == last->key ? change->key : change->source;
	else
		change->predecessor = NULL;
	return fields_copy(&change->base_meta, &last->base_meta);
}
