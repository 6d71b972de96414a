/* A mount's kept changes as a whole: counting them, removing them, and keeping them bounded. */
#include "inventory.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "disk/kept_dir.h"
#include "disk/kept_writer.h"
#include "upload/abort.h"

static const char *place_of(const struct cache *cache)
{
	return disk_place(disk_config(cache->disk));
}

static bool is_ours(const struct cache *cache, const struct kept *kept)
{
	return strcmp(kept->origin, disk_config(cache->disk)->origin) == 0;
}

/* Those of other buckets take from the same budget, but we could not end their uploads. */
static bool is_evictable(const struct cache *cache, const struct kept *kept)
{
	return kept->cause == KEPT_KILLED && (!kept->upload_id || is_ours(cache, kept));
}

static void add_to_tally(const struct cache *cache, const struct kept *kept, int sign,
			 struct kept_tally *tally)
{
	uint64_t bytes = kept_bytes(kept, KEPT_ON_DISK) + kept_bytes(kept, KEPT_UPLOADED);

	if (is_evictable(cache, kept) && (sign > 0 || tally->fragments))
		tally->fragments += sign;
	if (is_ours(cache, kept) && (sign > 0 || (tally->files && tally->bytes >= bytes))) {
		tally->files += sign;
		tally->bytes += sign * (int64_t)bytes;
	}
}

static void adjust_tally(struct cache *cache, const struct kept *kept, int sign)
{
	LOCK_GUARD(&cache->kept.lock);

	add_to_tally(cache, kept, sign, &cache->kept.tally);
}

static int count_one(void *context, const char *path, const struct kept *kept, int error)
{
	struct cache *cache = context;

	if (kept)
		add_to_tally(cache, kept, 1, &cache->kept.tally);
	return 0;
}

/* Users and other mounts change the files too. What we do ourselves shows at once. */
void kept_tally(struct cache *cache, struct kept_tally *out)
{
	LOCK_GUARD(&cache->kept.lock);
	int64_t began = clock_now();

	if (began >= cache->kept.next_at) {
		cache->kept.tally = (struct kept_tally){ 0 };
		kept_scan(place_of(cache), geteuid(), count_one, cache);
		cache->kept.next_at = clock_throttle(began);
	}
	*out = cache->kept.tally;
}

struct filter {
	struct cache *cache;
	kept_visitor *visit;
	void *context;
};

static int visit_if_ours(void *context, const char *path, const struct kept *kept, int error)
{
	const struct filter *filter = context;

	return kept && is_ours(filter->cache, kept) ? filter->visit(filter->context, path, kept, 0)
						    : 0;
}

int kept_scan_ours(struct cache *cache, kept_visitor *visit, void *context)
{
	return kept_scan(place_of(cache), geteuid(), visit_if_ours,
			 &(struct filter){ cache, visit, context });
}

static int take(struct cache *cache, const char *id, bool any_origin, struct kept **out)
{
	struct kept *kept;
	int ret = kept_open(place_of(cache), geteuid(), id, &kept);

	if (ret)
		return ret;
	ret = any_origin || is_ours(cache, kept) ? kept_lock(kept) : -ENOENT;
	if (ret)
		kept_free(kept);
	else
		*out = kept;
	return ret;
}

int kept_take(struct cache *cache, const char *id, struct kept **out)
{
	return take(cache, id, false, out);
}

int kept_write_note(struct cache *cache, const struct kept *kept)
{
	struct strbuf note = { 0 };
	int ret;

	kept_format(kept, &note);
	ret = kept_writer_write_note(cache->disk, kept->path, &note);
	strbuf_free(&note);
	return ret;
}

void kept_hold_back(struct cache *cache, struct kept *kept, enum kept_cause cause)
{
	int ret;

	kept->cause = cause;
	ret = kept_write_note(cache, kept);
	log_warn("\"%s\" waits for \"s3rdmafs recover\" as %s: %s", kept->key, kept_id(kept),
		 kept_cause_text(cause));
	if (ret)
		log_error("cannot write that in %s" KEPT_NOTE_SUFFIX ": %s", kept->path,
			  strerror(-ret));
}

static int remove_with_upload(struct cache *cache, const struct kept *kept)
{
	int ret = kept_unlink(kept);

	if (ret) {
		log_error("cannot remove %s" KEPT_DATA_SUFFIX ": %s", kept->path, strerror(-ret));
		return ret;
	}
	kept_dir_subtract_usage(cache->disk, kept_bytes(kept, KEPT_ON_DISK));
	adjust_tally(cache, kept, -1);
	if (kept->upload_id)
		abort_upload(cache, kept->key, kept->upload_id,
			     upload_record_add(cache->disk, kept->key, kept->upload_id));
	return 0;
}

int kept_discard(struct cache *cache, struct kept *kept)
{
	int ret = remove_with_upload(cache, kept);

	cache->settled_files += !ret && kept->time >= cache->started;
	return ret;
}

struct oldest {
	struct cache *cache;
	int64_t time;
	char id[KEPT_ID_SIZE];
};

static int note_if_older(void *context, const char *path, const struct kept *kept, int error)
{
	struct oldest *oldest = context;

	if (kept && is_evictable(oldest->cache, kept) && kept->time < oldest->time) {
		oldest->time = kept->time;
		snprintf(oldest->id, sizeof(oldest->id), "%s", kept_id(kept));
	}
	return 0;
}

static bool evict_older_than(struct cache *cache, int64_t time)
{
	struct oldest oldest = { cache, time, "" };
	struct kept *kept;
	bool evicted;

	kept_scan(place_of(cache), geteuid(), note_if_older, &oldest);
	if (!*oldest.id || take(cache, oldest.id, true, &kept))
		return false;
	evicted = remove_with_upload(cache, kept) == 0;
	if (evicted)
		log_warn("to make room, discarded %s: what a killed writer had left of \"%s\"",
			 oldest.id, kept->key);
	kept_free(kept);
	return evicted;
}

bool kept_evict_fragment(struct cache *cache)
{
	struct kept_tally tally;

	kept_tally(cache, &tally);
	return tally.fragments && evict_older_than(cache, FOREVER);
}

/* Open uploads take none of the disk, and would else pile up with each job that is pre-empted. */
void kept_count_in(struct cache *cache, const struct kept *kept)
{
	struct disk_status disk;
	struct kept_tally tally;

	adjust_tally(cache, kept, 1);
	if (kept->cause != KEPT_KILLED)
		return;
	disk_status(cache->disk, &disk);
	do
		kept_tally(cache, &tally);
	while (tally.bytes > disk.size && evict_older_than(cache, kept->time));
}
