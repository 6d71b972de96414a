#include "kept_save.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "cache/journal.h"
#include "dirty_parts.h"
#include "disk/kept_writer.h"
#include "kept_changes/inventory.h"
#include "upload/multipart.h"
#include "version_ancestry.h"

#define STEP MIB

enum {
	RANGES_IN_LOG = 8
};

struct save_job {
	struct dirty_file *dirty;
	struct kept_writer file;
	char *bytes;
	struct ranges missing; /* dirty bytes that could not be saved to disk */
	int error;	       /* the first error that added to @missing, except PART_DROPPED */
	bool fetches;	       /* parts that the store has copied are read from their source */
};

/*
 * Write @run to the data file. If the disk is full, make room by discarding the partial files that
 * killed writers have left. That is not worth doing for a part that the store already has.
 */
static int write_run(struct save_job *job, const struct dirty_part *part, struct range run)
{
	int ret;

	do
		ret = kept_writer_write(&job->file, run, job->bytes);
	while (io_is_full(ret) && part->state != PART_SENT &&
	       kept_evict_fragment(job->dirty->cache));
	return ret;
}

/*
 * Copied parts are safe in the open upload, so fetch them only if the store is answering, and only
 * as much as a written file would still have in memory. If the upload has gone they would be lost,
 * so they may then take half of the disk budget.
 */
static bool should_fetch_copied(const struct dirty_file *dirty, enum kept_cause cause)
{
	struct disk_status disk;

	if (!dirty->upload.failure.gone)
		return (cause == KEPT_CONFLICT || cause == KEPT_REFUSED) &&
		       dirty->ranges.total <= dirty->cache->mem / 4;
	disk_status(dirty->cache->disk, &disk);
	return dirty->ranges.total <= disk.size / 2;
}

static int read_run(struct save_job *job, struct dirty_part *part, struct range run)
{
	if (!part_is_copied(part))
		return part_read(job->dirty, part, run, job->bytes);
	job->fetches = job->fetches && !job->error && !part_read(job->dirty, part, run, job->bytes);
	return job->fetches ? 0 : PART_DROPPED;
}

/* Save @run, or add it to the missing ranges. Return: an error only if both fail. */
static int copy_run(struct save_job *job, struct dirty_part *part, struct range run)
{
	struct dirty_file *dirty = job->dirty;
	int ret = read_run(job, part, run);

	/*
	 * Release the spilled data before writing it to the kept change. Both count against the
	 * disk budget, so a spill that fills the budget could not be saved otherwise.
	 */
	if (part->on_disk)
		spill_discard(dirty->upload.spill,
			      (struct range){ part_range(dirty, part).start, run.end });
	if (!ret)
		ret = write_run(job, part, run);
	if (ret != PART_DROPPED && !job->error)
		job->error = ret;
	return ret ? ranges_add(&job->missing, run) : 0;
}

static int copy_part(struct save_job *job, struct dirty_part *part)
{
	struct range rest = part_range(job->dirty, part);
	int ret = 0;

	for (struct range run; range_len(rest) && !ret; rest.start = run.end) {
		run = (struct range){ rest.start,
				      MIN(rest.end, align_down(rest.start, STEP) + STEP) };
		if (ranges_run(&job->dirty->ranges, run, &run.end))
			ret = copy_run(job, part, run);
	}
	return ret;
}

/* The disk may not have space for everything, so the parts that the store already has come last. */
static int copy_parts(struct save_job *job)
{
	int ret = 0;

	for (int sent = 0; sent <= 1; sent++) {
		for (unsigned i = 0; i < job->dirty->part_slots && !ret; i++) {
			struct dirty_part *part = part_find(job->dirty, i);

			if (part && (part->state == PART_SENT) == sent)
				ret = copy_part(job, part);
		}
	}
	return ret;
}

/* Return: the part at @off, if it could not be saved to disk but is in the open upload; or NULL. */
static const struct dirty_part *uploaded_part(const struct save_job *job, uint64_t off)
{
	struct dirty_file *dirty = job->dirty;
	const struct dirty_part *part = part_find(dirty, grid_index(dirty->cache->grid, off));

	return part && part->state == PART_SENT && dirty->upload.id &&
			       !dirty->upload.failure.gone &&
			       ranges_meet(&job->missing, part->range)
		       ? part
		       : NULL;
}

/* Add the range that starts at *@off to the manifest, and move *@off to its end. */
static int describe_range(const struct save_job *job, uint64_t *off, struct kept *kept)
{
	const struct dirty_file *dirty = job->dirty;
	const struct dirty_part *part = uploaded_part(job, *off);
	struct range run = { *off, dirty->size };
	enum kept_kind kind = KEPT_ZEROS;

	if (part) {
		*off = part->range.end;
		return kept_add_range(kept, KEPT_UPLOADED, *off, &part->receipt);
	}
	if (job->missing.count) { /* stop at the part's end: the next may be KEPT_UPLOADED */
		struct grid grid = dirty->cache->grid;

		run.end = MIN(run.end, grid_part(grid, grid_index(grid, run.start)).end);
	}
	if (ranges_run(&dirty->ranges, run, &run.end)) {
		kind = ranges_run(&job->missing, run, &run.end) ? KEPT_LOST : KEPT_ON_DISK;
	} else if (run.start < dirty->base_len) {
		run.end = MIN(run.end, dirty->base_len);
		kind = KEPT_UNCHANGED;
	}
	*off = run.end;
	return kept_add_range(kept, kind, run.end, NULL);
}

/*
 * Keep the failed commit's write id, so that a retry can tell if that commit did reach the store.
 */
static int describe_meta(const struct dirty_file *dirty, struct kept *kept)
{
	const struct object_upload *upload = &dirty->upload;
	const char *id = fields_get(&upload->meta, META_WRITE_ID);
	int ret = upload_wanted_meta(upload, &kept->meta);

	if (ret)
		return ret;
	meta_new_write_id(&kept->meta);
	if (id)
		fields_set(&kept->meta, META_WRITE_ID, id);
	else
		record_ancestry_for_retry(dirty, &kept->meta);
	return fields_error(&kept->meta)
		       ?: fields_copy(&kept->base_meta, upload->seen_meta.count
								? &upload->seen_meta
								: &upload->base_meta);
}

/* Fill in the manifest. */
static int describe(const struct save_job *job, struct kept *kept)
{
	const struct dirty_file *dirty = job->dirty;
	const struct object_upload *upload = &dirty->upload;
	int ret = describe_meta(dirty, kept);

	for (uint64_t off = 0; off < dirty->size && !ret;)
		ret = describe_range(job, &off, kept);
	if (kept_bytes(kept, KEPT_UPLOADED) && !(kept->upload_id = strdup(upload->id)))
		return -ENOMEM;
	kept->path = strdup(job->file.path);
	kept->origin = strdup(disk_config(dirty->cache->disk)->origin);
	kept->key = strdup(upload->target->key);
	kept->size = dirty->size;
	kept->time = clock_wall();
	stpcpy(kept->base.etag, upload->target->replaces);
	journal_resolve_etag(dirty->cache->journal, upload->target->key, kept->base.etag);
	kept->has_base_size = dirty->base && *kept->base.etag;
	kept->base.size = dirty->base ? dirty->base->object.size : 0;
	kept->part_size = dirty->cache->grid.first_size;
	kept->will_copy = upload->will_copy;
	kept->doubted = upload->failure.doubted;
	kept->meta_outdated = upload->meta_outdated;
	if (kept->cause == KEPT_OUTAGE && kept_bytes(kept, KEPT_LOST))
		kept->cause = KEPT_INCOMPLETE;
	return ret ?: kept->path && kept->origin && kept->key ? 0 : -ENOMEM;
}

static void list_losses(const struct save_job *job, const struct kept *kept, struct strbuf *out)
{
	unsigned count = 0;

	for (size_t i = 0; i < kept->count; i++)
		if (kept->ranges[i].kind == KEPT_LOST && count++ < RANGES_IN_LOG)
			strbuf_printf(out, "%s %" PRIu64 "-%" PRIu64,
				      out->len ? "," : "; lost are bytes", kept->ranges[i].start,
				      kept->ranges[i].end - 1);
	if (count)
		strbuf_printf(out, "%s (%s)", count > RANGES_IN_LOG ? " and more" : "",
			      job->error ? strerror(-job->error)
					 : "the store has ended the upload");
}

static void report(const struct save_job *job, const struct kept *kept)
{
	bool whole = kept_bytes(kept, KEPT_ON_DISK) + kept_bytes(kept, KEPT_ZEROS) == kept->size;
	struct strbuf losses = { 0 };

	list_losses(job, kept, &losses);
	log_warn("\"%s\": %s %s" KEPT_DATA_SUFFIX "%s%s; %s", kept->key,
		 whole ? "the whole file is kept as" : "the changes are kept in", kept->path,
		 kept->upload_id ? " and in an open upload" : "", strbuf_str(&losses),
		 kept->cause == KEPT_OUTAGE ? "the mount will try again to store it"
					    : "see \"s3rdmafs recover\"");
	strbuf_free(&losses);
}

static int write_files(struct save_job *job, struct kept *kept)
{
	struct dirty_file *dirty = job->dirty;
	int ret = copy_parts(job) ?: kept_writer_link(&job->file) ?: describe(job, kept);

	if (ret)
		return ret;
	/*
	 * The next mount aborts every upload that is recorded in the cache_dir. Remove this
	 * upload's record before writing the manifest, or a crash would lose the parts that the
	 * manifest refers to.
	 */
	if (kept->upload_id)
		multipart_drop_record(&dirty->upload);
	do
		ret = kept_write_manifest(dirty->cache, kept);
	while (io_is_full(ret) && kept_evict_fragment(dirty->cache));
	dirty->upload.kept_open = !ret && kept->upload_id;
	return ret;
}

static int begin(struct save_job *job)
{
	struct dirty_file *dirty = job->dirty;
	int ret;

	do
		ret = kept_writer_begin(dirty->cache->disk, dirty->size, &job->file);
	while (io_is_full(ret) && kept_evict_fragment(dirty->cache));
	return ret;
}

struct kept *kept_save(struct dirty_file *dirty, enum kept_cause cause, const char *why)
{
	struct save_job job = { .dirty = dirty,
				.bytes = malloc(STEP),
				.fetches = should_fetch_copied(dirty, cause) };
	const char *key = dirty->upload.target->key;
	struct kept *kept = kept_create();
	int ret = kept && job.bytes ? begin(&job) : -ENOMEM;

	if (!ret) {
		kept->cause = cause;
		kept->error = why ? strdup(why) : NULL;
		ret = write_files(&job, kept);
		kept->fd = kept_writer_end(&job.file);
	}
	if (!ret) {
		report(&job, kept);
		kept_inventory_add(dirty->cache, kept);
	} else if (job.file.named) {
		log_error("\"%s\": changes are kept in %s" KEPT_DATA_SUFFIX
			  ", but not a note of their ranges, and some may be missing: %s",
			  key, job.file.path, strerror(-ret));
	} else {
		log_error("\"%s\": cannot keep the changes on disk: %s", key, strerror(-ret));
	}
	ranges_free(&job.missing);
	free(job.bytes);
	if (!ret)
		return kept;
	dirty->cache->unkept_files++;
	kept_free(kept);
	return NULL;
}
