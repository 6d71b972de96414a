#include "multipart.h"

#include <stdlib.h>

#include "abort.h"
#include "base/clock.h"
#include "base/thread.h"
#include "memory/budget.h"
#include "sent_parts.h"

static void fail_locked(struct object_upload *upload, int error) REQUIRES(upload_lock)
{
	/* Report -ENOENT as -EIO, or a program would be told that its open file does not exist. */
	if (!upload->error)
		upload->error = error == -ENOENT ? -EIO : error;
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

/*
 * Whether the bytes of @part can still be uploaded, after the request to copy them. Whatever is
 * wrong with another file, it is no reason for this one to fail.
 */
static bool copy_was_refused(const struct dirty_part *part, const struct store_reply *reply)
{
	if (part_is_copied(part))
		return reply->result && !reply->expired;
	return part->source && reply->result == -EOPNOTSUPP;
}

/* This runs on an upload thread. */
static void send_part(struct work *work)
{
	struct dirty_part *part = container_of(work, struct dirty_part, work);
	struct object_upload *upload = part->upload;
	struct cache *cache = upload->cache;
	struct store_req req = part_request(upload, part);
	int ret = upload_error(upload);
	int64_t began = clock_now(), took;
	bool sent;

	store_set_call_start(part->call_start);
	if (!ret)
		ret = upload_send_data(upload, &req, part->source ? NULL : part->buf, req.data.len);
	took = clock_now() - began;
	if (!ret && part->on_disk)
		ret = spill_confirm_read(upload->spill, req.data.len);
	sent = !ret;
	if (sent)
		part->receipt = req.reply.part;
	if (sent && !part->source)
		upload_release_sent_part(upload, part);
	if (copy_was_refused(part, &req.reply)) {
		upload->cannot_copy = true;
		ret = 0;
	}

	LOCK(&upload->lock);
	/* A base that has been replaced means a lost race, which the upload's owner reports. */
	if (req.reply.result && ret && !upload->error &&
	    (ret != -ESTALE || upload->target->intent.kind != WRITE_APPEND))
		upload_report_failure(upload, &req);
	if (ret)
		fail_locked(upload, ret);
	if (sent && !part->source && req.data.len)
		part_window_update(&upload->window, req.data.len, took, upload->sending,
				   cache->mem / 4);
	part->state = sent ? PART_SENT : PART_OPEN;
	upload->sending--;
	cache->parts_in_flight--;
	pthread_cond_signal(&upload->part_done);
	UNLOCK(&upload->lock); /* the owner may free the upload from here on */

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

/* Every upload may have one part in flight, so that stuck uploads cannot hold up all others. */
static bool may_send_locked(const struct object_upload *upload) REQUIRES(upload_lock)
{
	const struct cache *cache = upload->cache;

	return !upload->sending || (upload->sending < part_window_width(&upload->window) &&
				    cache->parts_in_flight < cache->sizing.parts_in_flight);
}

int multipart_send_part(struct object_upload *upload, struct dirty_part *part, struct range range,
			const struct version *source)
{
	LOCK_GUARD(&upload->lock);

	while (!may_send_locked(upload))
		pthread_cond_wait(&upload->part_done, &upload->lock.mutex);
	if (upload->error)
		return upload->error;
	upload->index_end = MAX(upload->index_end, part->index + 1);
	if (!source)
		upload->latest_start = range.start;
	part->state = PART_SENDING;
	part->upload = upload;
	part->range = range;
	part->source = source;
	part->may_be_padded = upload->index_end > part->index + 1 &&
			      range.end < grid_part(upload->cache->grid, part->index).end;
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
		pthread_cond_wait(&upload->part_done, &upload->lock.mutex);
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
	pthread_cond_wait(&upload->part_done, &upload->lock.mutex);
	return true;
}

int multipart_drain(struct object_upload *upload)
{
	while (multipart_wait_any(upload))
		;
	return upload_error(upload);
}

void multipart_hand_over(struct object_upload *to, struct object_upload *from)
{
	to->id = from->id;
	to->record = from->record;
	to->index_end = from->index_end;
	to->will_copy = from->will_copy;
	to->cannot_copy = from->cannot_copy;
	to->meta_outdated = from->meta_outdated;
	fields_move(&to->meta, &from->meta);
	fields_move(&to->begun_with, &from->begun_with);
	from->id = NULL;
	from->record = NO_UPLOAD_RECORD;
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
