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

static const char *kept_dir(const struct cache *cache)
{
	return disk_base_dir(disk_config(cache->disk));
}

static bool is_ours(const struct cache *cache, const struct kept *kept)
{
	return strcmp(kept->origin, disk_config(cache->disk)->origin) == 0;
}

/*
 * Only fragments, the partial files that killed writers left, can be evicted. Those from mounts of
 * other buckets share our disk budget, so they qualify too, unless they have an open multipart
 * upload, which this mount could not abort.
 */
static bool is_evictable(const struct cache *cache, const struct kept *kept)
{
	return kept->cause == KEPT_KILLED && (!kept->upload_id || is_ours(cache, kept));
}

/* @sign is 1 to add @kept to the totals, and -1 to subtract it. They never drop below zero. */
static void add_to_usage(const struct cache *cache, const struct kept *kept, int sign,
			 struct kept_usage *usage)
{
	uint64_t bytes = kept_bytes(kept, KEPT_ON_DISK) + kept_bytes(kept, KEPT_UPLOADED);

	if (is_evictable(cache, kept) && (sign > 0 || usage->fragments))
		usage->fragments += sign;
	if (is_ours(cache, kept) && (sign > 0 || (usage->files && usage->bytes >= bytes))) {
		usage->files += sign;
		usage->bytes += sign * (int64_t)bytes;
	}
}

static void adjust_usage(struct cache *cache, const struct kept *kept, int sign)
{
	LOCK_GUARD(&cache->kept.lock);

	add_to_usage(cache, kept, sign, &cache->kept.usage);
}

static int count_one(void *context, const char *path, const struct kept *kept, int error)
	REQUIRES(kept_inventory_lock)
{
	struct cache *cache = context;

	if (kept)
		add_to_usage(cache, kept, 1, &cache->kept.usage);
	return 0;
}

/*
 * This mount's own changes show in the totals at once. Users and other mounts also add and remove
 * files, so the directory is scanned again from time to time.
 */
void kept_usage(struct cache *cache, struct kept_usage *out)
{
	LOCK_GUARD(&cache->kept.lock);
	int64_t began = clock_now();

	if (began >= cache->kept.next_at) {
		cache->kept.usage = (struct kept_usage){ 0 };
		kept_scan(kept_dir(cache), geteuid(), count_one, cache);
		cache->kept.next_at = clock_throttle(began);
	}
	*out = cache->kept.usage;
}

void kept_count_failure(struct cache *cache, const char *key, const char *why)
{
	LOCK_GUARD(&cache->lock);

	cache->failed_files++;
	err_format(&cache->last_failed_file, "\"%.200s\": %s", key, why);
}

struct origin_filter {
	struct cache *cache;
	kept_visitor *visit;
	void *context;
};

static int visit_if_ours(void *context, const char *path, const struct kept *kept, int error)
{
	const struct origin_filter *filter = context;

	return kept && is_ours(filter->cache, kept) ? filter->visit(filter->context, path, kept, 0)
						    : 0;
}

int kept_scan_ours(struct cache *cache, kept_visitor *visit, void *context)
{
	return kept_scan(kept_dir(cache), geteuid(), visit_if_ours,
			 &(struct origin_filter){ cache, visit, context });
}

static int take(struct cache *cache, const char *id, bool any_origin, struct kept **out)
{
	struct kept *kept;
	int ret = kept_open(kept_dir(cache), geteuid(), id, &kept);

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

int kept_write_manifest(struct cache *cache, const struct kept *kept)
{
	struct strbuf manifest = { 0 };
	int ret;

	kept_format(kept, &manifest);
	ret = kept_writer_write_manifest(cache->disk, kept->path, &manifest);
	strbuf_free(&manifest);
	return ret;
}

void kept_stop_retrying(struct cache *cache, struct kept *kept, enum kept_cause cause)
{
	int ret;

	kept->cause = cause;
	ret = kept_write_manifest(cache, kept);
	log_warn("\"%s\" waits for \"s3rdmafs recover\" as %s: %s", kept->key, kept_id(kept),
		 kept_cause_text(cause));
	if (ret)
		log_error("cannot write that in %s" KEPT_MANIFEST_SUFFIX ": %s", kept->path,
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
	adjust_usage(cache, kept, -1);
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

struct oldest_fragment {
	struct cache *cache;
	int64_t time;
	char id[KEPT_ID_SIZE];
};

static int remember_if_older(void *context, const char *path, const struct kept *kept, int error)
{
	struct oldest_fragment *oldest = context;

	if (kept && is_evictable(oldest->cache, kept) && kept->time < oldest->time) {
		oldest->time = kept->time;
		snprintf(oldest->id, sizeof(oldest->id), "%s", kept_id(kept));
	}
	return 0;
}

static bool evict_older_than(struct cache *cache, int64_t time)
{
	struct oldest_fragment oldest = { cache, time, "" };
	struct kept *kept;
	bool evicted;

	kept_scan(kept_dir(cache), geteuid(), remember_if_older, &oldest);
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
	struct kept_usage usage;

	kept_usage(cache, &usage);
	return usage.fragments && evict_older_than(cache, FOREVER);
}

/*
 * A fragment's parts in an open multipart upload take no disk space, so a full disk would never
 * cause their eviction. They would pile up in the bucket with every job that is pre-empted. To
 * prevent that, this counts them against the disk's size limit too.
 */
void kept_inventory_add(struct cache *cache, const struct kept *kept)
{
	struct disk_status disk;
	struct kept_usage usage;

	adjust_usage(cache, kept, 1);
	if (kept->cause != KEPT_KILLED)
		return;
	disk_status(cache->disk, &disk);
	do
		kept_usage(cache, &usage);
	while (usage.bytes > disk.size && evict_older_than(cache, kept->time));
}
