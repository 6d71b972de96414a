/* Keeping the changes of a draft that could not be stored. docs/cache.md has the format. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "disk/unsaved.h"
#include "parts.h"

#define STEP MIB

enum {
	RANGES_IN_LOG = 8
};

struct rescue {
	struct draft *draft;
	struct unsaved file;
	char *bytes;
	struct ranges lost;
	int error; /* the first reason for a loss, other than that the part had been dropped */
};

/* Return: an error only if a loss could not be noted. */
static int rescue_run(struct rescue *rescue, struct part *part, struct range run)
{
	struct draft *draft = rescue->draft;
	int ret = part_read(draft, part, run, rescue->bytes);

	/* Or a spill that fills the budget would leave no room for its own copy. */
	if (part->on_disk)
		spill_discard(draft->upload.spill,
			      (struct range){ part_range(draft, part).start, run.end });
	if (!ret)
		ret = unsaved_write(&rescue->file, run, rescue->bytes);
	if (ret != DRAFT_DROPPED && !rescue->error)
		rescue->error = ret;
	return ret ? ranges_add(&rescue->lost, run) : 0;
}

static int rescue_all(struct rescue *rescue)
{
	struct draft *draft = rescue->draft;
	int ret = 0;

	for (size_t i = 0; i < draft->dirty.count && !ret; i++) {
		struct range range = draft->dirty.items[i];

		for (struct range run = range; run.start < range.end && !ret; run.start = run.end) {
			struct part *part =
				part_find(draft, grid_index(draft->cache->grid, run.start));

			run.end = MIN(range.end, align_down(run.start, STEP) + STEP);
			run.end = MIN(run.end, part_range(draft, part).end);
			ret = rescue_run(rescue, part, run);
		}
	}
	return ret;
}

static void add_line(struct strbuf *note, const char *label, const char *value)
{
	strbuf_printf(note, "%s ", label);
	uri_encode_path(note, value);
	strbuf_puts(note, "\n");
}

/* Return: whether the file is all that the program wrote, and all that it left as it was. */
static bool describe(const struct rescue *rescue, struct strbuf *note)
{
	const struct draft *draft = rescue->draft;
	bool whole = !rescue->lost.count;

	add_line(note, "s3rdmafs-unsaved", "1");
	add_line(note, "origin", disk_origin(draft->cache->disk));
	add_line(note, "key", draft->upload.target->key);
	strbuf_printf(note, "size %" PRIu64 "\n", draft->size);
	if (draft->base_len)
		add_line(note, "base", draft->base->object.etag);
	for (struct range run = { 0, 0 }; run.start < draft->size; run.start = run.end) {
		const char *label = "zeros";

		if (ranges_run(&draft->dirty, (struct range){ run.start, draft->size }, &run.end)) {
			label = ranges_run(&rescue->lost, run, &run.end) ? "lost" : "kept";
		} else if (run.start < draft->base_len) {
			run.end = MIN(run.end, draft->base_len);
			label = "unchanged";
			whole = false;
		}
		strbuf_printf(note, "%s %" PRIu64 " %" PRIu64 "\n", label, run.start,
			      range_len(run));
	}
	return whole;
}

static void report(const struct rescue *rescue, bool whole)
{
	const char *key = rescue->draft->upload.target->key, *path = rescue->file.path;
	struct strbuf losses = { 0 };

	for (size_t i = 0; i < MIN(rescue->lost.count, RANGES_IN_LOG); i++)
		strbuf_printf(&losses, "%s %" PRIu64 "-%" PRIu64, i ? "," : "; lost are bytes",
			      rescue->lost.items[i].start, rescue->lost.items[i].end - 1);
	if (rescue->lost.count > RANGES_IN_LOG)
		strbuf_puts(&losses, " and more");
	if (rescue->lost.count)
		strbuf_printf(&losses, " (%s)",
			      rescue->error ? strerror(-rescue->error) : "uploaded and dropped");
	if (whole)
		log_warn("\"%s\": the whole file is kept as %s" UNSAVED_DATA, key, path);
	else
		log_warn("\"%s\": the changes are kept in %s" UNSAVED_DATA
			 ", at the ranges in the " UNSAVED_NOTE " beside it%s",
			 key, path, strbuf_str(&losses));
	strbuf_free(&losses);
}

void draft_rescue(struct draft *draft)
{
	struct rescue rescue = { .draft = draft };
	struct strbuf note = { 0 };
	bool whole = false;
	int ret;

	if (!draft->dirty.total)
		return;
	rescue.bytes = malloc(STEP);
	ret = rescue.bytes ? unsaved_begin(draft->cache->disk, draft->size, &rescue.file) : -ENOMEM;
	if (!ret) {
		note.failed = rescue_all(&rescue) != 0;
		whole = describe(&rescue, &note);
		ret = unsaved_end(&rescue.file, &note);
	}
	if (ret && rescue.file.named)
		log_error("\"%s\": changes are kept in %s" UNSAVED_DATA
			  ", but not a note of their ranges, and some may be missing: %s",
			  draft->upload.target->key, rescue.file.path, strerror(-ret));
	else if (ret)
		log_error("\"%s\": cannot keep the changes on disk: %s", draft->upload.target->key,
			  strerror(-ret));
	else
		report(&rescue, whole);
	strbuf_free(&note);
	ranges_free(&rescue.lost);
	free(rescue.bytes);
}
