#include "commit_review.h"

#include <string.h>

#include "cache/meta.h"

enum {
	COLLISIONS_MAX = 32
};

void commit_note_reply(struct commit_history *history, const struct store_reply *reply)
{
	history->in_doubt |= reply->exposed || reply->corrupted;
	history->repeated |= reply->repeated;
	history->unanswered |= reply->unanswered;
}

static bool precondition_holds(const struct store_req *req, const struct store_req *head)
{
	if (!req->if_match)
		return !req->if_absent || head->reply.result == -ENOENT;
	return !head->reply.result && strcmp(head->reply.object.etag, req->if_match) == 0;
}

static enum commit_reply classify_reply(int result)
{
	if (result == -ESTALE)
		return REPLY_PRECONDITION_FAILED;
	return result == -ENOENT ? REPLY_NOT_FOUND : REPLY_OTHER_ERROR;
}

static enum commit_found classify_head(const struct fields *meta, const struct store_reply *head,
				       uint64_t size)
{
	if (head->result)
		return head->result == -ENOENT ? FOUND_NOTHING : FOUND_UNKNOWN;
	if (!meta_same_write(&head->meta, meta))
		return FOUND_OTHER;
	return head->object.size == size ? FOUND_OURS : FOUND_OURS_WRONG_SIZE;
}

struct commit_facts commit_gather_facts(const struct store_req *req, const struct store_req *head,
					const struct fields *meta,
					const struct commit_history *history)
{
	return (struct commit_facts){
		.reply = classify_reply(req->reply.result),
		.found = classify_head(meta, &head->reply, req->size),
		.precondition_holds = precondition_holds(req, head),
		.is_copy = req->source != NULL,
		.overwrites_ours = history->overwrites_ours,
		.repeated = req->reply.repeated,
		.only_if_repeated = req->only_if_repeated,
		.in_doubt = history->in_doubt,
		.corrupted = req->reply.corrupted,
	};
}

/*
 * Whether another client was in the way only for a moment, since the HEAD shows that the request's
 * conditions hold. It may have made the object and removed it again, as it would a lock file, or
 * have put the old bytes back. And if two clients copy one object onto itself at once, as a touch
 * on each rank does, MinIO may tell one that there is no such key.
 */
static bool has_collided(enum commit_verdict verdict, const struct store_req *req)
{
	if (verdict == VERDICT_REFUSED)
		return req->reply.result == -ESTALE && !req->reply.repeated;
	return verdict == VERDICT_SOURCE_CHANGED && req->if_match &&
	       strcmp(req->source, req->key) == 0 && strcmp(req->source_etag, req->if_match) == 0;
}

bool commit_prepare_retry(enum commit_verdict verdict, struct store_req *req,
			  const struct store_req *head, struct commit_history *history)
{
	if (has_collided(verdict, req) && history->collisions < COLLISIONS_MAX) {
		history->collisions++;
		return true;
	}
	if (verdict != VERDICT_OVERWRITE_OURS && verdict != VERDICT_CREATE)
		return false;
	history->overwrites_ours = verdict == VERDICT_OVERWRITE_OURS;
	memcpy(history->etag, head->reply.object.etag, sizeof(history->etag));
	req->if_match = history->overwrites_ours ? history->etag : NULL;
	req->if_absent = !history->overwrites_ours;
	return true;
}
