#include "multipart.h"

#include <stdlib.h>
#include <string.h>

#include "abort.h"
#include "base/log.h"
#include "base/thread.h"
#include "meta/merge.h"

enum {
	PARTS_IN_FLIGHT = 16
};

int upload_init(struct upload *upload, struct cache *cache, const struct target *target)
{
	*upload = (struct upload){ .cache = cache,
				   .target = target,
				   .record = NO_UPLOAD_RECORD,
				   .next = version_create(cache, target->key) };
	if (!upload->next)
		return -ENOMEM;
	pthread_mutex_init(&upload->lock, NULL);
	pthread_cond_init(&upload->part_done, NULL);
	return 0;
}

void upload_fini(struct upload *upload)
{
	spill_destroy(upload->spill);
	version_put(upload->next);
	fields_free(&upload->meta);
	fields_free(&upload->base_meta);
	fields_free(&upload->seen_meta);
	fields_free(&upload->begun_with);
	free(upload->failure);
	pthread_cond_destroy(&upload->part_done);
	pthread_mutex_destroy(&upload->lock);
}

int upload_error(struct upload *upload)
{
	LOCK_GUARD(&upload->lock);

	return upload->error;
}

static void fail_locked(struct upload *upload, int error)
{
	if (!upload->error) /* -ENOENT would tell a program that its open file does not exist */
		upload->error = error == -ENOENT ? -EIO : error;
}

int upload_report(struct upload *upload, const struct store_req *req)
{
	if (!upload->failure)
		upload->failure = strdup(req->reply.err.msg);
	upload->refused = !req->reply.expired;
	upload->ended = req->reply.result == -ENOENT && req->upload_id;
	return store_report(req);
}

struct store_req upload_request(const struct upload *upload, enum store_op op)
{
	bool is_part = op == STORE_UPLOAD_PART || op == STORE_UPLOAD_COPY;

	return (struct store_req){ .op = op,
				   .key = upload->next->key,
				   .upload_id = upload->id,
				   .in_haste = upload->in_haste && !is_part };
}

static int take_in_changes(const struct upload *upload, struct fields *meta)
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

int upload_wanted_meta(const struct upload *upload, struct fields *out)
{
	int ret = fields_copy(out, &upload->target->meta);

	if (!ret && upload->seen_meta.count)
		ret = take_in_changes(upload, out);
	if (!ret && upload->cache->store_times)
		meta_pin_time(out, upload->target->mtime);
	return ret ?: fields_error(out);
}

int upload_add_meta(struct upload *upload, struct store_req *req)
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

void upload_hand_over(struct upload *upload, struct part *part, struct range range)
{
	size_t len = part->buf->len;

	version_adopt(upload->next, range, part->buf);
	part->buf = NULL;
	memory_release_dirty(upload->cache, len);
}

/* A long write would else touch the whole pool. Its recent past stays, for a seek back. */
static void drop_behind(struct upload *upload, const struct part *part)
{
	uint64_t first_end = upload->cache->grid.first_size, kept = upload->cache->mem / 4;

	if (!upload->keep_sent && part->range.start > first_end + kept)
		version_forget(upload->next, (struct range){ first_end, part->range.start - kept });
}

int upload_need_spill(struct upload *upload)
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

static void set_on_disk(struct upload *upload, struct part *part, bool on_disk)
{
	if (part->spare)
		upload->cache->copies_on_disk -= range_len(part->range);
	part->spare = false;
	part->on_disk = on_disk;
}

void upload_claim_disk(struct upload *upload, struct part *part)
{
	set_on_disk(upload, part, true);
}

void upload_leave_disk(struct upload *upload, struct part *part)
{
	if (!part->on_disk)
		return;
	set_on_disk(upload, part, false);
	spill_discard(upload->spill, grid_part(upload->cache->grid, part->index));
	memory_release_dirty(upload->cache, 0);
}

/* Other files cannot take the room back, so copies get only half of it. */
static bool wants_copy(struct upload *upload, const struct part *part)
{
	struct disk_status disk;

	if (!upload->keep_sent || upload->committing || upload_need_spill(upload))
		return false;
	disk_status(upload->cache->disk, &disk);
	return upload->cache->copies_on_disk + range_len(part->range) <= disk.size / 2;
}

/* The store cannot give a part back before the commit, so readers need a copy on disk. */
static void keep_or_drop(struct upload *upload, struct part *part)
{
	bool keep = wants_copy(upload, part);

	if (keep && !part->on_disk) {
		struct disk_piece piece = { part->range, buf_pin(part->buf)->data, part->buf };

		part->on_disk = true;
		keep = spill_write(upload->spill, &piece, 1) == 0;
		buf_unpin(part->buf);
	}
	if (keep) {
		part->spare = true;
		upload->cache->copies_on_disk += range_len(part->range);
	} else {
		upload_leave_disk(upload, part);
	}
	drop_behind(upload, part);
	if (part->buf)
		upload_hand_over(upload, part, part->range);
}

int upload_send_data(struct upload *upload, struct store_req *req, struct buf *buf, size_t len)
{
	if (buf)
		req->data = buf_lend(buf, len);
	store_call(upload->cache->store, req);
	if (buf)
		buf_return(buf, &req->data, req->reply.exposed);
	return req->reply.result;
}

static struct store_req part_request(const struct upload *upload, const struct part *part)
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
	struct part *part = container_of(work, struct part, work);
	struct upload *upload = part->upload;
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
		keep_or_drop(upload, part);
	if (part->source && ret == -EOPNOTSUPP) {
		upload->cannot_copy = true;
		ret = 0;
	}

	pthread_mutex_lock(&upload->lock);
	if (req.reply.result && ret && !upload->error)
		upload_report(upload, &req);
	if (ret)
		fail_locked(upload, ret);
	part->state = sent ? PART_SENT : PART_OPEN;
	upload->sending--;
	cache->sending--;
	pthread_cond_signal(&upload->part_done);
	pthread_mutex_unlock(&upload->lock); /* the upload may be gone after this */

	store_req_fini(&req);
	memory_drain_end(cache);
}

int upload_begin(struct upload *upload, bool will_copy)
{
	struct store_req req = upload_request(upload, STORE_UPLOAD_START);

	if (upload->id || upload_error(upload))
		return upload_error(upload);
	if (upload_add_meta(upload, &req))
		return -ENOMEM;
	req.will_copy = upload->will_copy = will_copy;
	if (store_call(upload->cache->store, &req)) {
		LOCK_GUARD(&upload->lock);
		fail_locked(upload, upload_report(upload, &req));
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
static bool may_send_locked(const struct upload *upload)
{
	return !upload->sending ||
	       (upload->sending < PARTS_IN_FLIGHT && upload->cache->sending < CACHE_PARTS_SHARED);
}

int upload_send(struct upload *upload, struct part *part, struct range range,
		const struct version *source)
{
	LOCK_GUARD(&upload->lock);

	while (!may_send_locked(upload))
		pthread_cond_wait(&upload->part_done, &upload->lock);
	if (upload->error)
		return upload->error;
	upload->reach = MAX(upload->reach, part->index + 1);
	part->state = PART_SENDING;
	part->upload = upload;
	part->range = range;
	part->source = source;
	part->call_start = upload->committing ? store_call_start() : 0;
	part->work.run = send_part;
	upload->sending++;
	upload->cache->sending++;
	memory_drain_begin(upload->cache);
	workq_add(upload->cache->uploaders, &part->work);
	return 0;
}

void upload_settle(struct upload *upload, struct part *part)
{
	LOCK_GUARD(&upload->lock);

	while (part->state == PART_SENDING)
		pthread_cond_wait(&upload->part_done, &upload->lock);
}

bool upload_is_open(struct upload *upload, const struct part *part)
{
	LOCK_GUARD(&upload->lock);

	return part->state == PART_OPEN;
}

bool upload_is_busy(struct upload *upload)
{
	LOCK_GUARD(&upload->lock);

	return upload->sending > 0;
}

bool upload_wait_one(struct upload *upload)
{
	LOCK_GUARD(&upload->lock);

	if (!upload->sending)
		return false;
	pthread_cond_wait(&upload->part_done, &upload->lock);
	return true;
}

int upload_drain(struct upload *upload)
{
	while (upload_wait_one(upload))
		;
	return upload_error(upload);
}

void upload_drop_record(struct upload *upload)
{
	upload_record_release(upload->cache->disk, upload->record, true);
	upload->record = NO_UPLOAD_RECORD;
}

void upload_abort(struct upload *upload)
{
	upload_drain(upload);
	if (!upload->id)
		return;
	if (!upload->kept_open)
		abort_upload(upload->cache, upload->next->key, upload->id, upload->record);
	upload->record = NO_UPLOAD_RECORD;
	upload->kept_open = false;
	upload->reach = 0;
	free(upload->id);
	upload->id = NULL;
}
