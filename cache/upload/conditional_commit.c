#include "conditional_commit.h"

#include <stdlib.h>
#include <string.h>

#include "abort.h"
#include "base/clock.h"
#include "base/log.h"
#include "cache/meta.h"
#include "multipart.h"
#include "sent_parts.h"

enum {
	COMMIT_ATTEMPTS = 3
};

static bool condition_holds(const struct store_req *req, const struct store_req *head)
{
	if (!req->if_match)
		return !req->if_absent || head->reply.result == -ENOENT;
	return !head->reply.result && strcmp(head->reply.object.etag, req->if_match) == 0;
}

/*
 * A commit that failed may have happened all the same. If a reply was lost, the store holds our
 * object, and refuses the retry. If a token was mishandled, it holds anything at all under our
 * metadata, so once there is @doubt, only a commit that is seen to succeed counts, or to have
 * replaced that object.
 *
 * Return: 0 if the store has our data; -EAGAIN, with a new condition in @req that may point to
 * @etag; or the error.
 */
static int review_failure(struct object_upload *upload, struct store_req *req, bool doubt,
			  char etag[STORE_ETAG_SIZE])
{
	bool refused = req->reply.result == -ESTALE || req->reply.result == -ENOENT;
	struct store_req head = { .op = STORE_HEAD, .key = req->key };
	bool ours, deleted;
	int ret;

	head.timeout = refused ? 0 : MIN(upload->cache->timeout, CLEANUP_TIMEOUT);
	/* A change that has had to wait must not bring back what was deleted meanwhile. */
	deleted = store_call(upload->cache->store, &head) == -ENOENT && !upload->keeps_write_id;
	ours = !head.reply.result && meta_same_write(&head.reply.meta, &upload->meta);
	if (ours && req->if_match == etag && !condition_holds(req, &head))
		doubt = req->reply.botched;
	if (ours && head.reply.object.size == req->size && !doubt) {
		req->reply.object = head.reply.object;
		ret = 0;
	} else if (refused && req->source && condition_holds(req, &head)) {
		ret = -ESTALE; /* it is the source that has changed */
	} else if (refused ? !ours && condition_holds(req, &head)
			   : !ours || req->if_match == etag) {
		upload_report_failure(upload, req);
		ret = refused ? -EIO : req->reply.result;
	} else if (ours || deleted) {
		req->if_match = ours ? memcpy(etag, head.reply.object.etag, STORE_ETAG_SIZE) : NULL;
		req->if_absent = !ours;
		ret = -EAGAIN;
	} else if (head.reply.result && head.reply.result != -ENOENT &&
		   (req->reply.repeated || doubt || req->reply.result != -ESTALE)) {
		ret = upload_report_failure(
			upload, &head); /* it may be our own write that was in the way */
	} else if (req->only_if_repeated && req->reply.repeated) {
		log_error("%s \"%s\": a reply was lost, and somebody else has written it since",
			  store_op_name(req->op), req->key);
		ret = -EIO; /* after -ESTALE, the kernel would make the rename again */
	} else {
		err_prefix(&req->reply.err, "someone else wrote it after we opened it");
		upload_report_failure(upload, req);
		upload->failure.gone =
			false; /* for all that we know, it is the object that is missing */
		ret = -ESTALE;
	}
	store_req_fini(&head);
	return ret;
}

static int commit(struct object_upload *upload, struct store_req *req, struct buf *buf)
{
	const struct commit_target *target = upload->target;
	char etag[STORE_ETAG_SIZE];
	bool doubt = false;
	int ret = -EAGAIN;

	req->if_match = *target->replaces ? target->replaces : NULL;
	req->if_absent = !req->if_match && !target->replaces_any;
	req->only_if_repeated = target->replaces_any && target->expected;
	if (req->only_if_repeated) {
		req->if_match = *target->expected ? target->expected : NULL;
		req->if_absent = !req->if_match;
	}
	for (int attempt = 0; attempt < COMMIT_ATTEMPTS && ret == -EAGAIN; attempt++) {
		store_req_fini(req);
		ret = upload_send_data(upload, req, buf, req->size);
		doubt |= req->reply.exposed || req->reply.botched;
		if (ret && !(req->source && ret == -EOPNOTSUPP))
			ret = review_failure(upload, req, doubt, etag);
		req->route = STORE_ROUTE_HTTP;
		req->just_looked = false;
	}
	if (ret == -EAGAIN) {
		upload_report_failure(upload, req);
		ret = doubt ? -EIO : -ESTALE;
	}
	upload->failure.doubted = doubt;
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
 * If the contents have changed too, the commit will fail by its precondition.
 */
static int check_remote_meta(struct object_upload *upload, struct store_req *req)
{
	struct store_req head = { .op = STORE_HEAD, .key = req->key };
	int ret;

	if (!upload->base_meta.count || !*upload->target->replaces)
		return 0;
	ret = store_call(upload->cache->store, &head);
	req->just_looked = !ret && strcmp(head.reply.object.etag, upload->target->replaces) == 0;
	ret = ret && ret != -ENOENT ? upload_report_failure(upload, &head) : 0;
	if (req->just_looked) {
		fields_move(&upload->seen_meta, &head.reply.meta);
		upload->meta_outdated |=
			meta_hash(&upload->seen_meta) != meta_hash(&upload->base_meta);
	}
	store_req_fini(&head);
	return ret;
}

int upload_commit_put(struct object_upload *upload, struct dirty_part *part, uint64_t size)
{
	struct store_req req = upload_request(upload, STORE_PUT);
	int ret;

	req.size = size;
	ret = check_remote_meta(upload, &req) ?: upload_add_meta(upload, &req) ?: commit(upload, &req, part ? part->buf : NULL);
	if (!ret && part)
		upload_mark_clean(upload, part, (struct range){ 0, size });
	return ret;
}

/*
 * Some stores copy a part even if its source has been replaced. If the source still has the same
 * ETag after the last copy, then all the parts came from that one version.
 */
static int confirm_source(struct object_upload *upload, struct dirty_part *const *parts,
			  unsigned count)
{
	const struct version *source = NULL;
	struct store_req head = { .op = STORE_HEAD };
	int ret;

	for (unsigned i = 0; i < count && !source; i++)
		source = parts[i]->source;
	if (!source)
		return 0;
	head.key = source->key;
	ret = store_call(upload->cache->store, &head);
	if (ret ? ret == -ENOENT : strcmp(head.reply.object.etag, source->object.etag) != 0)
		head.reply.result = err_set(&head.reply.err, -ESTALE,
					    "someone else changed it while it was being copied");
	ret = head.reply.result ? upload_report_failure(upload, &head) : 0;
	store_req_fini(&head);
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
	req.meta = &upload->meta;
	req.predecessor = upload->predecessor;
	req.begun_with = &upload->begun_with;
	req.seen_meta = &upload->seen_meta;
	req.size = size;
	ret = confirm_source(upload, parts, count) ?: check_remote_meta(upload, &req) ?: commit(upload, &req, NULL);
	free(receipts);
	/*
	 * After a refused copy, the object with our write id may be that copy, and then the
	 * multipart upload is still open. So it is left for the owner to abort.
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
	ret = check_remote_meta(upload, &req) ?: upload_add_meta(upload, &req) ?: commit(upload, &req, NULL);
	upload->copy_refused = ret == -EOPNOTSUPP;
	if (!ret)
		version_move_extents(upload->new_version, source);
	return ret;
}
