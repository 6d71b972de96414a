#include "change.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/parse.h"

#define META_PREFIX "meta:"
#define BASE_PREFIX "base:"

static const char *const kind_names[CHANGE_KINDS] = { "put", "copy", "delete" };
static const char *const intent_names[WRITE_KINDS] = { "exclusive", "no-bytes", "append", "patch",
						       "whole" };

bool etag_is_provisional(const char *etag)
{
	return skip_prefix(etag, ETAG_PROVISIONAL);
}

struct change *change_create(enum change_kind kind, const char *key, const char *source,
			     const char *predecessor)
{
	struct change *change = calloc(1, sizeof(*change));

	if (!change)
		return NULL;
	change->refs = 1;
	change->kind = kind;
	change->write.change = change->read.change = change;
	change->key = strdup(key);
	change->source = source ? strdup(source) : NULL;
	if (!change->key || (source && !change->source)) {
		change_put(change);
		return NULL;
	}
	if (predecessor)
		change->predecessor = strcmp(predecessor, key) == 0 ? change->key : change->source;
	return change;
}

struct change *change_get(struct change *change)
{
	change->refs++;
	return change;
}

void change_put(struct change *change)
{
	if (!change || --change->refs)
		return;
	journal_extent_release(&change->data);
	journal_extent_release(&change->record);
	fields_free(&change->meta);
	fields_free(&change->base_meta);
	free(change->source);
	free(change->key);
	free(change);
}

bool change_is_to_marker(const struct change *change)
{
	return !*change->key || change->key[strlen(change->key) - 1] == '/';
}

bool change_reads_other_key(const struct change *change)
{
	return change->source && strcmp(change->source, change->key) != 0;
}

static void add_number(struct fields *out, const char *name, uint64_t value)
{
	if (value)
		fields_addf(out, name, "%" PRIu64, value);
}

static void add_text(struct fields *out, const char *name, const char *value)
{
	if (value)
		fields_add(out, name, value);
}

static void add_meta(struct fields *out, const char *prefix, const struct fields *meta)
{
	struct strbuf name = { 0 };

	for (size_t i = 0; i < meta->count; i++) {
		strbuf_truncate(&name, 0);
		strbuf_printf(&name, "%s%s", prefix, meta->items[i].name);
		fields_add(out, strbuf_str(&name), meta->items[i].value);
	}
	out->failed |= name.failed;
	strbuf_free(&name);
}

void change_encode(const struct change *change, const struct change_outcome *outcome,
		   struct fields *out)
{
	add_text(out, "kind", kind_names[change->kind]);
	add_text(out, "key", change->key);
	add_text(out, "source", change->source);
	add_text(out, "etag", change->object.etag);
	add_text(out, "replaces", change->replaces);
	add_text(out, "source-etag", change->source_etag);
	add_number(out, "order", change->order);
	add_text(out, "intent", intent_names[change->intent.kind]);
	add_number(out, "sets-attrs", change->intent.sets_attrs);
	add_number(out, "append-from", change->intent.append_from);
	if (!outcome || outcome->error) {
		add_text(out, "predecessor", change->predecessor);
		add_meta(out, BASE_PREFIX, &change->base_meta);
	}
	if (outcome) {
		add_number(out, "ends", change->id);
		add_number(out, "error", -outcome->error);
		add_text(out, "stored-etag", outcome->etag);
		return;
	}
	add_number(out, "supersedes", change->supersedes);
	add_number(out, "size", change->object.size);
	add_number(out, "time", change->object.mtime);
	add_number(out, "meta-hash", change->meta_hash);
	if (change->data.segment) {
		add_number(out, "data-segment", journal_segment_number(change->data.segment));
		add_number(out, "data-offset", change->data.offset);
		add_number(out, "data-crc", change->data.crc);
	}
	add_meta(out, META_PREFIX, &change->meta);
}

void change_set_record(struct change *change, const struct journal_record *record)
{
	change->id = record->sequence;
	change->order = change->order ?: change->id;
	change->oldest = change->oldest ?: change->id;
	change->record = record->data;
	if (change->kind == CHANGE_PUT && !change->data.len) {
		journal_extent_release(&change->data);
		change->data = record->data;
		journal_extent_hold(&change->data);
	}
}

/* A record has passed its checksum, so a field that is missing or odd simply counts as empty. */
static uint64_t number_in(const struct fields *fields, const char *name)
{
	uint64_t value;

	return parse_u64(fields_get(fields, name) ?: "", &value) ? 0 : value;
}

static void etag_in(const struct fields *fields, const char *name, char out[STORE_ETAG_SIZE])
{
	snprintf(out, STORE_ETAG_SIZE, "%s", fields_get(fields, name) ?: "");
}

static struct write_intent intent_in(const struct fields *fields)
{
	struct write_intent intent = { .sets_attrs = number_in(fields, "sets-attrs"),
				       .append_from = number_in(fields, "append-from") };

	for (enum write_kind kind = 0; kind < WRITE_KINDS; kind++)
		if (strcmp(intent_names[kind], fields_get(fields, "intent") ?: "") == 0)
			intent.kind = kind;
	return intent;
}

static int meta_in(const struct fields *fields, const char *prefix, struct fields *out)
{
	for (size_t i = 0; i < fields->count; i++) {
		const char *name = skip_prefix(fields->items[i].name, prefix);

		if (name)
			fields_add(out, name, fields->items[i].value);
	}
	return fields_error(out);
}

/* If the segment of shared data is gone, the extent stays without one, and fails to verify. */
static int decode_beginning(struct journal_log *log, const struct journal_record *record,
			    struct change *change)
{
	const struct fields *fields = &record->fields;

	change->supersedes = number_in(fields, "supersedes");
	change->object.size = number_in(fields, "size");
	change->object.mtime = (time_t)number_in(fields, "time");
	change->meta_hash = number_in(fields, "meta-hash");
	if (number_in(fields, "data-segment")) {
		change->data = (struct journal_extent){
			journal_log_find(log, number_in(fields, "data-segment")),
			number_in(fields, "data-offset"), change->object.size,
			number_in(fields, "data-crc")
		};
		journal_extent_hold(&change->data);
	}
	journal_extent_hold(&record->data);
	change_set_record(change, record);
	return meta_in(fields, META_PREFIX, &change->meta);
}

int change_decode(struct journal_log *log, const struct journal_record *record, struct change **out,
		  bool *ended, struct change_outcome *outcome)
{
	const struct fields *fields = &record->fields;
	const char *key = fields_get(fields, "key"), *source = fields_get(fields, "source");
	enum change_kind kind = 0;
	struct change *change;

	while (kind < CHANGE_KINDS &&
	       strcmp(kind_names[kind], fields_get(fields, "kind") ?: "") != 0)
		kind++;
	if (kind == CHANGE_KINDS || !key || strlen(key) > STORE_KEY_MAX ||
	    (kind == CHANGE_COPY && !source))
		return -EBADMSG;
	change = change_create(kind, key, source, fields_get(fields, "predecessor"));
	if (!change)
		return -ENOMEM;
	etag_in(fields, "etag", change->object.etag);
	etag_in(fields, "replaces", change->replaces);
	etag_in(fields, "source-etag", change->source_etag);
	change->intent = intent_in(fields);
	change->order = number_in(fields, "order");
	change->id = number_in(fields, "ends");
	*ended = change->id;
	outcome->error = -(int)number_in(fields, "error");
	etag_in(fields, "stored-etag", outcome->etag);
	if (meta_in(fields, BASE_PREFIX, &change->base_meta) ||
	    (!*ended && decode_beginning(log, record, change))) {
		change_put(change);
		return -ENOMEM;
	}
	*out = change;
	return 0;
}
