#include "log_commit.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "commit_dirty.h"
#include "deferred_commit.h"
#include "dirty_lifecycle.h"
#include "io_lock.h"
#include "log_snapshot.h"
#include "lost_race.h"
#include "upload/multipart.h"
#include "write/dirty_file.h"
#include "write/dirty_snapshot.h"

/* How long the timer waits for the rest of a write(2), and how often it looks. */
#define PIECE_WAIT SEC
#define PIECE_POLL (20 * MSEC)

/*
 * TensorBoard knows its event files by this word in their names. They are binary, and tensorboardX,
 * among others, opens them without O_APPEND.
 */
static bool is_event_file(const char *key)
{
	return strstr(strrchr(key, '/') ?: key, "tfevents");
}

/* A file that was renamed over another before it was ever stored is as good as a rewrite. */
static bool is_log(struct file *file) REQUIRES(file_io_lock)
{
	const struct commit_target *target = &file->content.target;
	LOCK_GUARD(&file->state_lock);

	if (file->removed || file->rewrite.active || (!file->content.base && *target->replaces) ||
	    (file->exclusive && file_name_is_lock(target->key)))
		return false;
	return file->appenders ||
	       (file->log.has_new_name && (!file->log.is_binary || is_event_file(target->key)));
}

static void fire(struct log_timer *timer);

static void set_timer(struct file *file, int64_t at) REQUIRES(file_io_lock)
{
	if (!file->log.timer.fire)
		file->log.timer.fire = fire;
	log_timer_set(file->cache->log_timers, &file->log.timer, at);
}

/* A hole reads as NULs, and copied bytes are not worth fetching for this. */
static void sniff(struct file_log *log, struct range range, const char *data, uint64_t old_size)
{
	struct range start = range_within(range.start, range_len(range), SNIFFED_SIZE);

	if (!range.end)
		log->is_binary = false;
	else if (start.start > old_size)
		log->is_binary = true;
	else if (range_len(start))
		log->is_binary |= !data || memchr(data, '\0', range_len(start));
}

void log_note_change(struct file *file, struct range range, const char *data, uint64_t old_size)
{
	struct file_log *log = &file->log;

	if (!file->cache->log_timers)
		return;
	sniff(log, range, data, old_size);
	if (!is_log(file))
		return;
	log_schedule_write(&log->schedule, file->cache->log_interval, clock_now(),
			   range_len(range));
	set_timer(file, log_schedule_next(&log->schedule));
}

void log_note_piece(struct file *file, bool may_continue)
{
	file->log.piece_until = may_continue ? clock_now() + PIECE_WAIT : 0;
}

/* Make the dirty file that has what was written after the snapshot, on top of the stored version.
 */
static int carry_over(struct file *file, struct range later, struct dirty_file **out)
	REQUIRES(file_io_lock)
{
	struct log_snapshot *snapshot = file->log.snapshot;
	struct dirty_file *next;
	int ret = dirty_file_create(file->cache, &file->content.target, snapshot->stored, &next);

	if (ret)
		return ret;
	ret = fields_copy(&next->upload.base_meta, &snapshot->copy->upload.meta)
		      ?: dirty_file_transfer(next, next->size, file->content.dirty, later);
	if (ret)
		dirty_file_destroy(next);
	else
		*out = next;
	return ret;
}

static void replace_dirty(struct file *file, struct dirty_file *next) REQUIRES(file_io_lock)
{
	struct dirty_file *old = file->content.dirty;

	next->holding_parts = true; /* so that its full parts are sent along with the next one */
	LOCK(&file->state_lock);
	file->content.dirty = next;
	file->history.claims_name = false;
	file->history.wrote = next->size > next->base_len;
	UNLOCK(&file->state_lock);
	file->log.may_be_stored = false;
	dirty_file_destroy(old);
}

/*
 * Make the stored snapshot the file's base. A failure changes nothing. If its upload began too
 * early to have the right metadata, the file stays dirty, and another commit follows without a
 * pause.
 */
static int apply_stored(struct file *file) REQUIRES(file_io_lock)
{
	struct log_snapshot *snapshot = file->log.snapshot;
	struct object_upload *upload = &snapshot->copy->upload;
	struct range later = { snapshot->size, file->content.size };
	bool again = upload->meta_outdated || file_needs_ancestry_copy(snapshot->copy);
	int64_t interval = file->cache->log_interval, now = clock_now();
	uint64_t size = snapshot->stored->object.size;
	struct dirty_file *next = NULL;
	struct fields meta = { 0 };
	int ret = upload->meta_outdated ? upload_wanted_meta(upload, &meta)
					: fields_copy(&meta, &upload->meta);

	if (!ret && (range_len(later) || again))
		ret = carry_over(file, later, &next);
	if (ret) {
		fields_free(&meta);
		return ret;
	}
	if (range_len(later))
		meta_contents_changed(&meta);
	if (snapshot->displaced)
		file_note_displaced(file, size + range_len(later));
	file_adopt(file, version_get(snapshot->stored), &meta);
	snapshot_free(file);
	deferred_discard(file);
	if (next) {
		replace_dirty(file, next);
	} else {
		file_end_dirty(file, 0);
		file_clear_history(file);
	}
	log_schedule_stored(&file->log.schedule, interval, now, again ? 0 : size);
	if (again)
		log_schedule_write(&file->log.schedule, interval, now, 0);
	file_announce_commit(file);
	return 0;
}

static void note_failure(struct file *file, int error) REQUIRES(file_io_lock)
{
	struct log_schedule *schedule = &file->log.schedule;

	if (!schedule->failures)
		log_warn("\"%s\": a timed commit has failed, and will be tried again: %s",
			 file->content.target.key,
			 error == -ESTALE ? "someone else has written it" : strerror(-error));
	file->cache->failed_timed_commits++;
	log_schedule_failed(schedule, file->cache->log_interval, clock_now());
}

/* Wait for the attempt that has been begun, if any, and act on its result. Return: that result. */
static int collect(struct file *file) REQUIRES(file_io_lock)
{
	struct log_snapshot *snapshot = file->log.snapshot;
	int ret;

	if (!snapshot || !snapshot->copy)
		return 0;
	snapshot_wait(file);
	ret = snapshot->result ?: apply_stored(file);
	if (!ret)
		file->cache->timed_commits++;
	else
		note_failure(file, ret);
	if (ret && snapshot->result && snapshot->doubt.pending)
		snapshot_end_attempt(file);
	else if (ret && snapshot->result)
		snapshot_abandon(file);
	if (log_schedule_next(&file->log.schedule))
		set_timer(file, log_schedule_next(&file->log.schedule));
	return ret;
}

/* Return: when the timer is to commit the file, which may be in the past; or 0 for not at all. */
static int64_t commit_time(struct file *file, int64_t now) REQUIRES(file_io_lock)
{
	struct dirty_file *dirty = file->content.dirty;
	int64_t at = log_schedule_next(&file->log.schedule);

	if (!at || at > now)
		return at;
	if (!dirty || file->change_level != CHANGED || !is_log(file) ||
	    upload_error(&dirty->upload) || !dirty_snapshot_is_possible(dirty))
		return 0;
	/* It is a stream that only a slow store holds back. */
	if (multipart_is_busy(&dirty->upload))
		return clock_add(now, file->cache->log_interval);
	return now < file->log.piece_until ? now + PIECE_POLL : at;
}

/* Return: the snapshot that is to be stored now, or NULL. */
static struct log_snapshot *begin_if_due(struct file *file) REQUIRES(file_io_lock)
{
	int64_t now = clock_now(), at;
	int ret;

	if (collect(file))
		return NULL;
	at = commit_time(file, now);
	if (at > now) {
		set_timer(file, at);
		return NULL;
	}
	if (!at || !file->log.snapshot)
		log_schedule_clear(&file->log.schedule);
	ret = at ? snapshot_prepare(file, file_intent(file)) : 0;
	if (ret) {
		note_failure(file, ret);
		set_timer(file, log_schedule_next(&file->log.schedule));
	}
	return at && !ret ? file->log.snapshot : NULL;
}

static void fire(struct log_timer *timer)
{
	struct file *file = container_of(timer, struct file, log.timer);
	struct log_snapshot *snapshot;

	file_io_lock(file);
	snapshot = begin_if_due(file);
	file_io_unlock(file);
	if (!snapshot)
		return;
	snapshot_store(snapshot);
	file_io_lock(file);
	collect(file);
	file_io_unlock(file);
}

int log_settle(struct file *file)
{
	int ret = collect(file);
	struct log_snapshot *snapshot = file->log.snapshot;

	if (snapshot && !snapshot->copy) {
		ret = snapshot_prepare(file, snapshot->target.intent);
		if (!ret) {
			snapshot_store(snapshot);
			ret = collect(file);
		}
	}
	return file->log.snapshot ? ret : 0;
}

/*
 * A snapshot that has borrowed the file's multipart upload shares its write id. Once the file has
 * changed, an object with that id does not prove that the file's own commit was stored.
 */
void log_end_snapshot(struct file *file)
{
	if (!log_settle(file))
		return;
	file->content.dirty->upload.failure.doubted |= file->log.snapshot->borrows_upload;
	snapshot_abandon(file);
}

/*
 * What is written behind a snapshot cannot be uploaded yet, and has to be copied afterwards, so it
 * is bounded. If the snapshot is an append, it may land at another offset, and only appends can
 * follow it there.
 */
void log_prepare_change(struct file *file, uint64_t from, uint64_t size, bool appends)
{
	const struct log_snapshot *snapshot = file->log.snapshot;

	if (snapshot && (from < snapshot->size || size - snapshot->size > file->cache->mem / 4 ||
			 (!appends && snapshot->target.intent.kind == WRITE_APPEND)))
		log_end_snapshot(file);
}

static bool has_writers(struct log_timer *timer)
{
	return file_has_writers(container_of(timer, struct file, log.timer));
}

void log_stop_timer(struct file *file)
{
	log_timer_cancel(&file->log.timer, has_writers);
}
