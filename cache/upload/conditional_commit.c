#include "conditional_commit.h"

#include <stdlib.h>
#include <string.h>

#include "abort.h"
#include "base/clock.h"
#include "base/log.h"
#include "cache/meta.h"
#include "commit_review.h"
#include "multipart.h"
#include "sent_parts.h"

enum {
	COMMIT_ATTEMPTS = 3
};

/* This is not logged, as the upload's owner may yet find that it does no harm. */
static void note_lost_race(struct object_upload *upload, const struct store_req *req)
{
	free(upload->failure.message);
	upload->failure = (struct upload_failure){
		.message = strdup("someone else wrote it after we opened it"),
		.refused = true,
		.lost_request = store_op_name(req->op),
	};
	stpcpy(upload->failure.same_as, req->reply.same_as);
}

/* Return: 0 if the data is stored; -EAGAIN, with a new precondition in @req; or the error. */
static int act_on_verdict(struct object_upload *upload, enum commit_verdict verdict,
			  struct store_req *req, const struct store_req *head,
			  struct commit_history *history)
{
	if (commit_prepare_retry(verdict, req, head, history))
		return -EAGAIN;
	switch (verdict) {
	case VERDICT_STORED:
		req->reply.object = head->reply.object;
		version_learn_id(upload->new_version, head->reply.version);
		return 0;
	case VERDICT_FAILED:
		return upload_report_failure(upload, req);
	case VERDICT_REFUSED:
		upload_report_failure(upload, req);
		return -EIO;
	case VERDICT_SOURCE_CHANGED:
		return -ESTALE;
	case VERDICT_UNKNOWN:
		return upload_report_failure(upload, head);
	case VERDICT_OVERTAKEN:
		log_error("%s \"%s\": a reply was lost, and somebody else has written it since",
			  store_op_name(req->op), req->key);
		return -EIO; /* on -ESTALE, the kernel would repeat the rename */
	case VERDICT_CONFLICT:
	default:
		note_lost_race(upload, req);
		return -ESTALE;
	}
}

/* Find out by a HEAD what became of the failed commit @req. Return: as act_on_verdict(). */
static int review_failure(struct object_upload *upload, struct store_req *req,
			  struct commit_history *history)
{
	struct store_req head = { .op = STORE_HEAD, .key = req->key };
	struct commit_facts facts;
	int ret;

	if (req->reply.result != -ESTALE && req->reply.result != -ENOENT) /* it may be down */
		head.timeout = MIN(upload->cache->timeout, CLEANUP_TIMEOUT);
	store_call(upload->cache->store, &head);
	facts = commit_gather_facts(req, &head, &upload->meta, history);
	facts.is_retry = upload->keeps_write_id;
	ret = act_on_verdict(upload, commit_verdict(&facts), req, &head, history);
	store_req_fini(&head);
	return ret;
}

/* Send @req with its precondition. Further attempts go by HTTP, in case RDMA was at fault. */
static int commit(struct object_upload *upload, struct store_req *req, struct buf *buf)
{
	const struct commit_target *target = upload->target;
	struct commit_history history = { 0 };
	int ret = -EAGAIN;

	req->intent = target->intent;
	req->if_match = *target->replaces ? target->replaces : NULL;
	req->if_absent = !req->if_match && !target->replaces_any;
	req->only_if_repeated = target->replaces_any && target->expected;
	if (req->only_if_repeated) {
		req->if_match = *target->expected ? target->expected : NULL;
		req->if_absent = !req->if_match;
	}
	for (int attempt = 0; attempt < COMMIT_ATTEMPTS + history.collisions && ret == -EAGAIN;
	     attempt++) {
		store_req_fini(req);
		ret = upload_send_data(upload, req, buf, req->size);
		commit_note_reply(&history, &req->reply);
		if (!ret)
			version_learn_id(upload->new_version, req->reply.version);
		if (ret && !(req->source && ret == -EOPNOTSUPP))
			ret = review_failure(upload, req, &history);
		req->route = STORE_ROUTE_HTTP;
		req->just_checked = false;
	}
	if (ret == -EAGAIN) {
		upload_report_failure(upload, req);
		ret = history.in_doubt ? -EIO : -ESTALE;
	}
	upload->failure.doubted = history.in_doubt;
	upload->failure.reply_lost = history.unanswered || history.in_doubt || req->reply.expired ||
				     req->reply.result == -ECANCELED;
	upload->failure.may_have_won = history.repeated || upload->failure.reply_lost;
	if (!ret) {
		upload->new_version->object = req->reply.object;
		upload->new_version->object.size = req->size;
	}
	store_req_fini(req);
	req->if_match = NULL;
	return ret;
}

/*
 * Just before the commit @req, read the object's metadata, in case another client has changed it.
 * If the contents have changed too, the commit will fail by its precondition. A store that queues
 * the commit does this by itself, when the time comes.
 */
static int check_remote_meta(struct object_upload *upload, struct store_req *req)
{
	struct store_req head = { .op = STORE_HEAD, .key = req->key };
	int ret;

	if (upload->cache->store->queue_max && req->op != STORE_UPLOAD_FINISH) {
		req->base_meta = &upload->base_meta;
		return 0;
	}
	if (!upload->base_meta.count || !*upload->target->replaces ||
	    (upload->target->just_checked && req->op == STORE_PUT))
		return 0;
	ret = store_call(upload->cache->store, &head);
	req->just_checked = !ret && strcmp(head.reply.object.etag, upload->target->replaces) == 0;
	ret = ret && ret != -ENOENT ? upload_report_failure(upload, &head) : 0;
	if (req->just_checked) {
		fields_move(&upload->seen_meta, &head.reply.meta);
		upload->meta_outdated |=
			store_meta_hash(&upload->seen_meta) != store_meta_hash(&upload->base_meta);
	}
	store_req_fini(&head);
	return ret;
}

int upload_commit_put(struct object_upload *upload, struct dirty_part *part, uint64_t size)
{
	struct store_req req = upload_request(upload, STORE_PUT);
	int ret;

	req.size = size;
	ret = check_remote_meta(upload, &req) ?: upload_add_meta(upload, &req);
	if (!ret)
		ret = commit(upload, &req, part ? part->buf : NULL);
	if (!ret && part)
		upload_mark_clean(upload, part, (struct range){ 0, size });
	return ret;
}

/* Check the parts that were copied from the base. Those from another file have been checked. */
static int confirm_source(struct object_upload *upload, struct dirty_part *const *parts,
			  unsigned count)
{
	const struct version *source = NULL;
	struct store_req head;
	int ret;

	for (unsigned i = 0; i < count && !source; i++)
		if (!part_is_copied(parts[i]))
			source = parts[i]->source;
	if (!source)
		return 0;
	ret = upload_check_source(upload, source, &head) ? upload_report_failure(upload, &head) : 0;
	store_req_fini(&head);
	return ret;
}

/* Send the UPLOAD_FINISH @req, while no other mount can send one for the same key. */
static int finish_in_turn(struct object_upload *upload, struct store_req *req)
{
	struct cache *cache = upload->cache;
	const char *replaces = upload->target->replaces;
	struct store_req finish = { .op = req->op,
				    .key = req->key,
				    .if_match = *replaces ? replaces : NULL,
				    .if_absent = !*replaces };
	struct lease *lease;
	int ret = lease_acquire_for_upload(cache->leases, &finish, cache->timeout, &lease);

	if (ret) {
		req->reply.result = err_set(&req->reply.err, -EIO, "cannot take its lease");
		req->reply.expired = true;
		return upload_report_failure(upload, req);
	}
	ret = check_remote_meta(upload, req) ?: commit(upload, req, NULL);
	if (ret)
		lease_release_later(lease);
	else
		lease_release(lease);
	return ret;
}

int upload_commit_parts(struct object_upload *upload, struct dirty_part *const *parts,
			unsigned count, uint64_t size)
{
	struct store_req req = upload_request(upload, STORE_UPLOAD_FINISH);
	struct store_part *receipts = calloc(count, sizeof(*receipts));
	int ret;

	if (!receipts)
		return -ENOMEM;
	for (unsigned i = 0; i < count; i++)
		receipts[i] = parts[i]->receipt;
	req.parts = receipts;
	req.part_count = count;
	req.will_copy = upload->will_copy;
	req.compares = upload->target->intent.kind == WRITE_WHOLE;
	req.meta = &upload->meta;
	req.predecessor = upload->predecessor;
	req.begun_with = &upload->begun_with;
	req.seen_meta = &upload->seen_meta;
	req.size = size;
	ret = confirm_source(upload, parts, count) ?: finish_in_turn(upload, &req);
	free(receipts);

	/*
	 * If the store refused an earlier copy request, that copy may have taken effect anyway. The
	 * object with our write id may then be the copy, with this multipart upload still open. In
	 * that case keep the upload's id, so that the owner aborts it.
	 */
	if (!ret && !upload->copy_refused) {
		multipart_drop_record(upload);
		free(upload->id);
		upload->id = NULL;
	}
	return ret;
}

int upload_commit_copy(struct object_upload *upload, struct version *source)
{
	struct store_req req = upload_request(upload, STORE_COPY);
	int ret;

	req.source = source->key;
	req.source_etag = source->object.etag;
	req.size = source->object.size;
	req.just_checked = upload->target->just_checked;
	ret = check_remote_meta(upload, &req) ?: upload_add_meta(upload, &req);
	if (!ret)
		ret = commit(upload, &req, NULL);
	upload->copy_refused = ret == -EOPNOTSUPP;
	if (!ret)
		version_move_extents(upload->new_version, source);
	return ret;
}
