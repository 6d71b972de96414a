#include "upload.h"

#include <stdlib.h>
#include <string.h>

#include "base/thread.h"
#include "cache/meta.h"
#include "memory/budget.h"
#include "meta/merge.h"

int upload_init(struct object_upload *upload, struct cache *cache,
		const struct commit_target *target)
{
	*upload = (struct object_upload){ .cache = cache,
					  .target = target,
					  .record = NO_UPLOAD_RECORD,
					  .new_version = version_create(cache, target->key) };
	if (!upload->new_version)
		return -ENOMEM;
	pthread_mutex_init(&upload->lock.mutex, NULL);
	pthread_cond_init(&upload->part_done, NULL);
	return 0;
}

void upload_fini(struct object_upload *upload)
{
	spill_destroy(upload->spill);
	version_put(upload->new_version);
	version_put(upload->copy_source);
	fields_free(&upload->meta);
	fields_free(&upload->base_meta);
	fields_free(&upload->seen_meta);
	fields_free(&upload->begun_with);
	free(upload->failure.message);
	pthread_cond_destroy(&upload->part_done);
	pthread_mutex_destroy(&upload->lock.mutex);
}

int upload_error(struct object_upload *upload)
{
	LOCK_GUARD(&upload->lock);

	return upload->error;
}

int upload_report_failure(struct object_upload *upload, const struct store_req *req)
{
	if (!upload->failure.message)
		upload->failure.message = strdup(req->reply.err.msg);
	upload->failure.refused = !req->reply.expired;
	upload->failure.gone = req->reply.result == -ENOENT && req->upload_id;
	return store_report(req);
}

struct store_req upload_request(const struct object_upload *upload, enum store_op op)
{
	bool is_part = op == STORE_UPLOAD_PART || op == STORE_UPLOAD_COPY;

	/* A kept change is removed when its commit ends, so that commit must reach the bucket. */
	return (struct store_req){ .op = op,
				   .write_through = upload->keeps_write_id,
				   .key = upload->new_version->key,
				   .upload_id = upload->id,
				   .few_retries = upload->few_retries && !is_part };
}

int upload_wanted_meta(const struct object_upload *upload, struct fields *out)
{
	int ret = fields_copy(out, &upload->target->meta);

	if (!ret && upload->seen_meta.count)
		ret = meta_merge_remote(out, &upload->base_meta, &upload->seen_meta,
					upload->new_bytes);
	if (!ret && upload->cache->store_times)
		meta_default_mtime(out, upload->target->mtime);
	return ret ?: fields_error(out);
}

int upload_add_meta(struct object_upload *upload, struct store_req *req)
{
	int ret;

	req->meta = &upload->meta;
	req->predecessor = upload->predecessor;
	if (upload->copy_refused)
		return 0;
	ret = upload_wanted_meta(upload, &upload->meta);
	if (!upload->keeps_write_id)
		meta_new_write_id(&upload->meta);
	if (upload->target->is_draft)
		meta_mark_draft(&upload->meta);
	if (upload->ancestry && !upload->lacks_ancestry)
		ancestry_write(&upload->meta, upload->ancestry_size, upload->ancestry);
	upload->meta_outdated = false;
	if (!ret && !fields_error(&upload->meta))
		return 0;
	/*
	 * Discard the half-prepared metadata. It may still have the old version's write id, and the
	 * old version would then be mistaken for the result of this commit.
	 */
	fields_free(&upload->meta);
	return -ENOMEM;
}

int upload_send_data(struct object_upload *upload, struct store_req *req, struct buf *buf,
		     size_t len)
{
	if (buf)
		req->data = buf_lend(buf, len);
	memory_transfer_begin(upload->cache);
	store_call(upload->cache->store, req);
	memory_transfer_end(upload->cache);
	if (buf)
		buf_return(buf, &req->data, req->reply.exposed);
	return req->reply.result;
}

int upload_check_source(struct object_upload *upload, const struct version *source,
			struct store_req *head)
{
	int ret;

	*head = (struct store_req){ .op = STORE_HEAD, .key = source->key };
	ret = store_call(upload->cache->store, head);
	if (ret ? ret == -ENOENT : strcmp(head->reply.object.etag, source->object.etag) != 0)
		head->reply.result = err_set(&head->reply.err, -ESTALE,
					     "someone else changed it while it was being copied");
	return head->reply.result;
}
