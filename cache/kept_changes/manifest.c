/*
 * The manifest of a kept change, in memory and as text. docs/contributing/formats.md describes the
 * format.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/parse.h"
#include "base/text.h"
#include "cache/kept.h"

#define MAGIC "s3rdmafs-unsaved"

enum {
	FORMAT = 2 /* version 1 has a subset of these lines */
};

static const struct {
	const char *name;
	bool finished;
	const char *text;
} causes[KEPT_CAUSES] = {
	[KEPT_UNKNOWN] = { "unknown", false, "an earlier release kept it, and did not say why" },
	[KEPT_OUTAGE] = { "outage", true, "the store failed for too long" },
	[KEPT_REFUSED] = { "refused", true, "the store refused it" },
	[KEPT_CONFLICT] = { "conflict", true, "somebody else has written or removed that name" },
	[KEPT_EXCLUSIVE] = { "exclusive", true, "it was made with O_EXCL, and the store failed" },
	[KEPT_FAILED_WRITE] = { "failed-write", false, "its writer got an error part-way" },
	[KEPT_KILLED] = { "killed", false, "its writer was killed while rewriting it" },
	[KEPT_STOPPED] = { "stopped", false, "the mount stopped while it was being rewritten" },
	[KEPT_INCOMPLETE] = { "incomplete", false, "some of its bytes are lost" },
	[KEPT_EXPIRED] = { "expired", true, "it could not be stored within an hour" },
	[KEPT_ORPHANED] = { "orphaned", true, "its directory has gone" },
	[KEPT_SUPERSEDED] = { "superseded", true, "a later change to the file is kept too" },
	[KEPT_OVERFLOW] = { "overflow", true, "too many files were waiting for the store" },
	[KEPT_JOURNAL] = { "journal", true, "it was queued in a journal that is damaged" },
};

static const char *const kinds[KEPT_KINDS] = {
	[KEPT_ON_DISK] = "kept",      [KEPT_UNCHANGED] = "unchanged", [KEPT_ZEROS] = "zeros",
	[KEPT_UPLOADED] = "uploaded", [KEPT_LOST] = "lost",
};

bool kept_is_finished(const struct kept *kept)
{
	return causes[kept->cause].finished;
}

const char *kept_cause_name(enum kept_cause cause)
{
	return causes[cause].name;
}

const char *kept_cause_text(enum kept_cause cause)
{
	return causes[cause].text;
}

const char *kept_kind_name(enum kept_kind kind)
{
	return kinds[kind];
}

struct kept *kept_create(void)
{
	struct kept *kept = calloc(1, sizeof(*kept));

	if (kept)
		kept->fd = -1;
	return kept;
}

void kept_free(struct kept *kept)
{
	if (!kept)
		return;
	if (kept->fd >= 0)
		close(kept->fd);
	for (size_t i = 0; i < kept->count; i++)
		free(kept->ranges[i].receipt);
	free(kept->ranges);
	fields_free(&kept->meta);
	fields_free(&kept->base_meta);
	free(kept->upload_id);
	free(kept->error);
	free(kept->key);
	free(kept->origin);
	free(kept->path);
	free(kept);
}

static uint64_t ranges_end(const struct kept *kept)
{
	return kept->count ? kept->ranges[kept->count - 1].end : 0;
}

int kept_add_range(struct kept *kept, enum kept_kind kind, uint64_t end,
		   const struct store_part *receipt)
{
	struct kept_range range = { kind, ranges_end(kept), end, NULL };

	if (!receipt && kept->count && kept->ranges[kept->count - 1].kind == kind) {
		kept->ranges[kept->count - 1].end = end;
		return 0;
	}
	if (kept->count == kept->capacity) {
		size_t capacity = MAX(2 * kept->capacity, 4);
		struct kept_range *ranges = reallocarray(kept->ranges, capacity, sizeof(*ranges));

		if (!ranges)
			return -ENOMEM;
		kept->ranges = ranges;
		kept->capacity = capacity;
	}
	if (receipt) {
		range.receipt = malloc(sizeof(*receipt));
		if (!range.receipt)
			return -ENOMEM;
		*range.receipt = *receipt;
	}
	kept->ranges[kept->count++] = range;
	return 0;
}

uint64_t kept_bytes(const struct kept *kept, enum kept_kind kind)
{
	uint64_t total = 0;

	for (size_t i = 0; i < kept->count; i++)
		if (kept->ranges[i].kind == kind)
			total += kept->ranges[i].end - kept->ranges[i].start;
	return total;
}

static void add_text(struct strbuf *out, const char *label, const char *value)
{
	if (!value || !*value)
		return;
	strbuf_printf(out, "%s ", label);
	uri_encode_path(out, value);
	strbuf_puts(out, "\n");
}

static void add_number(struct strbuf *out, const char *label, uint64_t value)
{
	strbuf_printf(out, "%s %" PRIu64 "\n", label, value);
}

static void add_fields(struct strbuf *out, const char *label, const struct fields *fields)
{
	for (size_t i = 0; i < fields->count; i++) {
		strbuf_printf(out, "%s ", label);
		uri_encode_path(out, fields->items[i].name);
		strbuf_puts(out, "=");
		uri_encode_path(out, fields->items[i].value);
		strbuf_puts(out, "\n");
	}
}

static void add_range(struct strbuf *out, const struct kept_range *range)
{
	strbuf_printf(out, "%s %" PRIu64 " %" PRIu64, kinds[range->kind], range->start,
		      range->end - range->start);
	if (range->receipt) {
		strbuf_puts(out, " ");
		uri_encode_path(out, range->receipt->etag);
		strbuf_puts(out, " ");
		uri_encode_path(out, range->receipt->checksum);
	}
	strbuf_puts(out, "\n");
}

void kept_format(const struct kept *kept, struct strbuf *out)
{
	add_number(out, MAGIC, FORMAT);
	add_text(out, "origin", kept->origin);
	add_text(out, "key", kept->key);
	add_number(out, "size", kept->size);
	add_number(out, "time", kept->time);
	add_text(out, "cause", causes[kept->cause].name);
	add_text(out, "error", kept->error);
	add_text(out, "base", kept->base.etag);
	if (kept->has_base_size)
		add_number(out, "base-size", kept->base.size);
	add_fields(out, "base-meta", &kept->base_meta);
	add_fields(out, "meta", &kept->meta);
	if (kept->doubted)
		add_number(out, "doubted", 1);
	if (kept->upload_id) {
		add_text(out, "upload", kept->upload_id);
		add_number(out, "part-size", kept->part_size);
		add_number(out, "will-copy", kept->will_copy);
		add_number(out, "meta-outdated", kept->meta_outdated);
	}
	for (size_t i = 0; i < kept->count; i++)
		add_range(out, &kept->ranges[i]);
}

static int parse_text(char *value, char **out)
{
	if (*out || uri_decode(value, false))
		return -EBADMSG;
	*out = strdup(value);
	return *out ? 0 : -ENOMEM;
}

static int parse_text_into(char *value, char *out, size_t capacity)
{
	if (!value || uri_decode(value, false) || strlen(value) >= capacity)
		return -EBADMSG;
	stpcpy(out, value);
	return 0;
}

static int parse_number(const char *value, uint64_t *out)
{
	return !value || parse_u64(value, out) || *out > INT64_MAX ? -EBADMSG : 0;
}

static int parse_flag(const char *value, bool *out)
{
	*out = strcmp(value, "1") == 0;
	return *out || strcmp(value, "0") == 0 ? 0 : -EBADMSG;
}

/* The field will be sent as an HTTP header, so refuse any character that could end the line. */
static int parse_field(char *value, struct fields *out)
{
	char *name = strsep(&value, "=");

	if (!value || uri_decode(name, false) || uri_decode(value, false) || !*name ||
	    strpbrk(name, ": \r\n") || strpbrk(value, "\r\n"))
		return -EBADMSG;
	fields_add(out, name, value);
	return fields_error(out);
}

static int parse_cause(const char *value, enum kept_cause *out)
{
	for (*out = 0; *out < KEPT_CAUSES - 1 && strcmp(causes[*out].name, value) != 0;)
		++*out;
	return strcmp(causes[*out].name, value) == 0 ? 0 : -EBADMSG;
}

static int parse_range(enum kept_kind kind, char *words, struct kept *out)
{
	struct store_part receipt = { 0 };
	uint64_t start, len;

	if (parse_number(strsep(&words, " "), &start) || parse_number(strsep(&words, " "), &len) ||
	    start != ranges_end(out) || !len)
		return -EBADMSG;
	if (kind == KEPT_UPLOADED &&
	    (parse_text_into(strsep(&words, " "), receipt.etag, sizeof(receipt.etag)) ||
	     parse_text_into(strsep(&words, " "), receipt.checksum, sizeof(receipt.checksum))))
		return -EBADMSG;
	if (words)
		return -EBADMSG;
	return kept_add_range(out, kind, start + len, kind == KEPT_UPLOADED ? &receipt : NULL);
}

static int parse_line(const char *label, char *value, struct kept *out)
{
	const struct {
		const char *label;
		char **text;
		uint64_t *number;
		bool *flag;
		struct fields *fields;
	} lines[] = {
		{ "origin", .text = &out->origin },
		{ "key", .text = &out->key },
		{ "size", .number = &out->size },
		{ "time", .number = (uint64_t *)&out->time },
		{ "error", .text = &out->error },
		{ "base-meta", .fields = &out->base_meta },
		{ "meta", .fields = &out->meta },
		{ "doubted", .flag = &out->doubted },
		{ "upload", .text = &out->upload_id },
		{ "part-size", .number = &out->part_size },
		{ "will-copy", .flag = &out->will_copy },
		{ "meta-outdated", .flag = &out->meta_outdated },
	};

	for (enum kept_kind kind = 0; kind < KEPT_KINDS; kind++)
		if (strcmp(label, kinds[kind]) == 0)
			return parse_range(kind, value, out);
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		if (strcmp(label, lines[i].label) == 0)
			return lines[i].text	 ? parse_text(value, lines[i].text)
			       : lines[i].number ? parse_number(value, lines[i].number)
			       : lines[i].flag	 ? parse_flag(value, lines[i].flag)
						 : parse_field(value, lines[i].fields);
	if (strcmp(label, "cause") == 0)
		return parse_cause(value, &out->cause);
	if (strcmp(label, "base") == 0)
		return parse_text_into(value, out->base.etag, sizeof(out->base.etag));
	if (strcmp(label, "base-size") != 0)
		return -EBADMSG;
	out->has_base_size = true;
	return parse_number(value, &out->base.size);
}

static bool is_consistent(const struct kept *kept)
{
	/* An abort with an empty upload id would be a DELETE of the object itself. */
	bool has_upload = kept->upload_id && *kept->upload_id;

	return kept->origin && kept->key && *kept->key && strlen(kept->key) <= STORE_KEY_MAX &&
	       ranges_end(kept) == kept->size && has_upload == !!kept->upload_id &&
	       (has_upload || !kept_bytes(kept, KEPT_UPLOADED)) &&
	       (*kept->base.etag || (!kept->has_base_size && !kept_bytes(kept, KEPT_UNCHANGED)));
}

int kept_parse(char *text, struct kept *out)
{
	const char *version = skip_prefix(strsep(&text, "\n"), MAGIC " ");
	uint64_t format;
	int ret = parse_number(version, &format) ?: format > FORMAT ? -EPROTO : 0;

	while (!ret && text && *text) {
		char *value = strsep(&text, "\n");
		const char *label = strsep(&value, " ");

		ret = value && text ? parse_line(label, value, out) : -EBADMSG;
	}
	return ret ?: is_consistent(out) ? 0 : -EBADMSG;
}
