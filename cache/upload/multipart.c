#include "multipart.h"

#include <stdlib.h>
#include <string.h>

#include "abort.h"
#include "base/log.h"
#include "base/thread.h"
#include "meta/merge.h"

enum {
	FILE_PARTS_IN_FLIGHT = 16
};

int upload_init(struct object_upload *upload, struct cache *cache,
		const struct commit_target *target)
{
	*upload = (struct object_upload){ .cache = cache,
					  .target = target,
					  .record = NO_UPLOAD_RECORD,
					  .new_version = version_create(cache, target->key) };
	if (!upload->new_version)
		return -ENOMEM;
	pthread_mutex_init(&upload->lock, NULL);
	pthread_cond_init(&upload->part_done, NULL);
	return 0;
}

void upload_fini(struct object_upload *upload)
{
	spill_destroy(upload->spill);
	version_put(upload->new_version);
	fields_free(&upload->meta);
	fields_free(&upload->base_meta);
	fields_free(&upload->seen_meta);
	fields_free(&upload->begun_with);
	free(upload->failure);
	pthread_cond_destroy(&upload->part_done);
	pthread_mutex_destroy(&upload->lock);
}

int upload_error(struct object_upload *upload)
{
	LOCK_GUARD(&upload->lock);

	return upload->error;
}

static void fail_locked(struct object_upload *upload, int error)
{
	if (!upload->error) /* -ENOENT would tell a program that its open file does not exist */
		upload->error = error == -ENOENT ? -EIO : error;
}

int upload_report_failure(struct object_upload *upload, const struct store_req *req)
{
	if (!upload->failure)
		upload->failure = strdup(req->reply.err.msg);
	upload->refused = !req->reply.expired;
	upload->gone = req->reply.result == -ENOENT && req->upload_id;
	return store_report(req);
}

struct store_req upload_request(const struct object_upload *upload, enum store_op op)
{
	bool is_part = op == STORE_UPLOAD_PART || op == STORE_UPLOAD_COPY;

	return (struct store_req){ .op = op,
				   .key = upload->new_version->key,
				   .upload_id = upload->id,
				   .in_haste = upload->in_haste && !is_part };
}

static int merge_remote_changes(const struct object_upload *upload, struct fields *meta)
{
	struct fields base = { 0 }, seen = { 0 };
	int ret = fields_copy(&base, &upload->base_meta) ?: fields_copy(&seen, &upload->seen_meta);

	if (upload->new_bytes) {
		meta_note_write(&base);
		meta_note_write(&seen);
	}
	ret = ret ?: fields_error(&base) ?: fields_error(&seen) ?: meta_merge(meta, &base, &seen);
	fields_free(&base);
	fields_free(&seen);
	return ret;
}

int upload_wanted_meta(const struct object_upload *upload, struct fields *out)
{
	int ret = fields_copy(out, &upload->target->meta);

	if (!ret && upload->seen_meta.count)
		ret = merge_remote_changes(upload, out);
	if (!ret && upload->cache->store_times)
		meta_pin_time(out, upload->target->mtime);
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
		meta_sign(&upload->meta);
	upload->meta_outdated = false;
	if (!ret && !fields_error(&upload->meta))
		return 0;
	fields_free(&upload->meta); /* it may still have the write id of the old version */
	return -ENOMEM;
}

void upload_mark_clean(struct object_upload *upload, struct dirty_part *part, struct range range)
{
	size_t len = part->buf->len;

	version_add_extent(upload->new_version, range, part->buf);
	part->buf = NULL;
	memory_release_dirty(upload->cache, len);
}

/* A long write would else touch the whole pool. Its recent past stays, for a seek back. */
static void drop_behind(struct object_upload *upload, const struct dirty_part *part)
{
	uint64_t first_end = upload->cache->grid.first_size, recent = upload->cache->mem / 4;

	if (!upload->keep_sent && part->range.start > first_end + recent)
		version_drop_extents(upload->new_version,
				     (struct range){ first_end, part->range.start - recent });
}

int upload_ensure_spill(struct object_upload *upload)
{
	struct spill *spill, *none = NULL;
	int ret;

	if (upload->spill)
		return 0;
	ret = spill_create(upload->cache->disk, &spill);
	if (!ret && !atomic_compare_exchange_strong(&upload->spill, &none, spill))
		spill_destroy(spill);
	return ret;
}

static void set_on_disk(struct object_upload *upload, struct dirty_part *part, bool on_disk)
{
	if (part->disk_is_copy)
		upload->cache->sent_bytes_on_disk -= range_len(part->range);
	part->disk_is_copy = false;
	part->on_disk = on_disk;
}

void upload_mark_on_disk(struct object_upload *upload, struct dirty_part *part)
{
	set_on_disk(upload, part, true);
}

void upload_free_disk(struct object_upload *upload, struct dirty_part *part)
{
	if (!part->on_disk)
		return;
	set_on_disk(upload, part, false);
	spill_discard(upload->spill, grid_part(upload->cache->grid, part->index));
	memory_release_dirty(upload->cache, 0);
}

/* Other files cannot take the room back, so copies get only half of it. */
static bool should_keep_on_disk(struct object_upload *upload, const struct dirty_part *part)
{
	struct disk_status disk;

	if (!upload->keep_sent || upload->committing || upload_ensure_spill(upload))
		return false;
	disk_status(upload->cache->disk, &disk);
	return upload->cache->sent_bytes_on_disk + range_len(part->range) <= disk.size / 2;
}

/* The store cannot give a part back before the commit, so readers need a copy on disk. */
static void release_sent_part(struct object_upload *upload, struct dirty_part *part)
{
	bool keep = should_keep_on_disk(upload, part);

	if (keep && !part->on_disk) {
		struct disk_piece piece = { part->range, buf_pin(part->buf)->data, part->buf };

		part->on_disk = true;
		keep = spill_write(upload->spill, &piece, 1) == 0;
		buf_unpin(part->buf);
	}
	if (keep) {
		part->disk_is_copy = true;
		upload->cache->sent_bytes_on_disk += range_len(part->range);
	} else {
		upload_free_disk(upload, part);
	}
	drop_behind(upload, part);
	if (part->buf)
		upload_mark_clean(upload, part, part->range);
}

int upload_send_data(struct object_upload *upload, struct store_req *req, struct buf *buf,
		     size_t len)
{
	if (buf)
		req->data = buf_lend(buf, len);
	store_call(upload->cache->store, req);
	if (buf)
		buf_return(buf, &req->data, req->reply.exposed);
	return req->reply.result;
}

static struct store_req part_request(const struct object_upload *upload,
				     const struct dirty_part *part)
{
	struct store_req req =
		upload_request(upload, part->source ? STORE_UPLOAD_COPY : STORE_UPLOAD_PART);

	req.part_index = part->index;
	req.data.len = range_len(part->range);
	req.offset = part->range.start;
	if (part->source) {
		req.source = part->source->key;
		req.source_etag = part->source->object.etag;
	} else if (part->on_disk) {
		req.fd = spill_locate(upload->spill, part->range.start, &req.offset);
	}
	return req;
}

static void send_part(struct work *work)
{
	struct dirty_part *part = container_of(work, struct dirty_part, work);
	struct object_upload *upload = part->upload;
	struct cache *cache = upload->cache;
	struct store_req req = part_request(upload, part);
	int ret = upload_error(upload);
	bool sent;

	store_set_call_start(part->call_start);
	if (!ret)
		ret = upload_send_data(upload, &req, part->source ? NULL : part->buf, req.data.len);
	if (!ret && part->on_disk)
		ret = spill_confirm_read(upload->spill, req.data.len);
	sent = !ret;
	if (sent)
		part->receipt = req.reply.part;
	if (sent && !part->source)
		release_sent_part(upload, part);
	if (part->source && ret == -EOPNOTSUPP) {
		upload->cannot_copy = true;
		ret = 0;
	}

	pthread_mutex_lock(&upload->lock);
	if (req.reply.result && ret && !upload->error)
		upload_report_failure(upload, &req);
	if (ret)
		fail_locked(upload, ret);
	part->state = sent ? PART_SENT : PART_OPEN;
	upload->sending--;
	cache->parts_in_flight--;
	pthread_cond_signal(&upload->part_done);
	pthread_mutex_unlock(&upload->lock); /* the upload may be gone after this */

	store_req_fini(&req);
	memory_writeback_end(cache);
}

int multipart_begin(struct object_upload *upload, bool will_copy)
{
	struct store_req req = upload_request(upload, STORE_UPLOAD_START);

	if (upload->id || upload_error(upload))
		return upload_error(upload);
	if (upload_add_meta(upload, &req))
		return -ENOMEM;
	req.will_copy = upload->will_copy = will_copy;
	if (store_call(upload->cache->store, &req)) {
		LOCK_GUARD(&upload->lock);
		fail_locked(upload, upload_report_failure(upload, &req));
	} else {
		upload->id = req.reply.upload_id;
		req.reply.upload_id = NULL;
		fields_move(&upload->begun_with, &req.reply.meta);
		upload->record = upload_record_add(upload->cache->disk, req.key, upload->id);
	}
	store_req_fini(&req);
	return upload_error(upload);
}

/* Each upload may have one part on its way, however many others are stuck. */
static bool may_send_locked(const struct object_upload *upload)
{
	return !upload->sending || (upload->sending < FILE_PARTS_IN_FLIGHT &&
				    upload->cache->parts_in_flight < MOUNT_PARTS_IN_FLIGHT);
}

int multipart_send_part(struct object_upload *upload, struct dirty_part *part, struct range range,
			const struct version *source)
{
	LOCK_GUARD(&upload->lock);

	while (!may_send_locked(upload))
		pthread_cond_wait(&upload->part_done, &upload->lock);
	if (upload->error)
		return upload->error;
	upload->index_end = MAX(upload->index_end, part->index + 1);
	part->state = PART_SENDING;
	part->upload = upload;
	part->range = range;
	part->source = source;
	part->call_start = upload->committing ? store_call_start() : 0;
	part->work.run = send_part;
	upload->sending++;
	upload->cache->parts_in_flight++;
	memory_writeback_begin(upload->cache);
	workq_add(upload->cache->uploaders, &part->work);
	return 0;
}

void multipart_wait_part(struct object_upload *upload, struct dirty_part *part)
{
	LOCK_GUARD(&upload->lock);

	while (part->state == PART_SENDING)
		pthread_cond_wait(&upload->part_done, &upload->lock);
}

bool multipart_part_is_open(struct object_upload *upload, const struct dirty_part *part)
{
	LOCK_GUARD(&upload->lock);

	return part->state == PART_OPEN;
}

bool multipart_is_busy(struct object_upload *upload)
{
	LOCK_GUARD(&upload->lock);

	return upload->sending > 0;
}

bool multipart_wait_any(struct object_upload *upload)
{
	LOCK_GUARD(&upload->lock);

	if (!upload->sending)
		return false;
	pthread_cond_wait(&upload->part_done, &upload->lock);
	return true;
}

int multipart_drain(struct object_upload *upload)
{
	while (multipart_wait_any(upload))
		;
	return upload_error(upload);
}

void multipart_drop_record(struct object_upload *upload)
{
	upload_record_release(upload->cache->disk, upload->record, true);
	upload->record = NO_UPLOAD_RECORD;
}

void multipart_abort(struct object_upload *upload)
{
	multipart_drain(upload);
	if (!upload->id)
		return;
	if (!upload->kept_open)
		abort_upload(upload->cache, upload->new_version->key, upload->id, upload->record);
	upload->record = NO_UPLOAD_RECORD;
	upload->kept_open = false;
	upload->index_end = 0;
	free(upload->id);
	upload->id = NULL;
}
