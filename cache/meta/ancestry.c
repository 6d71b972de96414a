#include "ancestry.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/parse.h"
#include "cache/meta.h"

#define FORMAT 1
#define NAME_MASK ((UINT64_C(1) << 48) - 1)

/* The record is a list of items with slashes before them. Each is up to three numbers. */
enum {
	ITEM_NUMBERS = 3,
	ITEM_TEXT_MAX = ITEM_NUMBERS * (1 + 16),
};

/* Return: a name of 48 bits for @text and @number together, which is never 0. */
static uint64_t name_of(const char *text, size_t len, uint64_t number)
{
	char both[ITEM_TEXT_MAX];
	uint64_t hash;

	snprintf(both, sizeof(both), "%" PRIx64 ".%" PRIx64, hash_bytes(text, len), number);
	hash = hash_text(both);
	return ((hash ^ hash >> 48) & NAME_MASK) ?: 1;
}

/* A tool that changes bytes in place keeps the write id and the size, but sets the time. */
static uint64_t seal_of(const struct fields *meta, const char *id, uint64_t size)
{
	const char *mtime = fields_get(meta, STORE_USER_META "mtime") ?: "";

	return name_of(id, meta_write_id_len(id), name_of(mtime, strlen(mtime), size));
}

/* Parse the item at *@text, and move past it. Numbers that it leaves out are 0. */
static bool parse_item(const char **text, uint64_t numbers[ITEM_NUMBERS])
{
	memset(numbers, 0, ITEM_NUMBERS * sizeof(*numbers));
	for (int i = 0; i < ITEM_NUMBERS && **text == (i ? '.' : '/'); i++) {
		size_t len = strcspn(++*text, "./");

		if (parse_digits(*text, len, 16, &numbers[i]))
			return false;
		*text += len;
	}
	return !**text || **text == '/';
}

static bool parse_record(const char *text, uint64_t size, uint64_t seal, struct ancestry *out)
{
	uint64_t numbers[ITEM_NUMBERS];

	if (!parse_item(&text, numbers) || numbers[0] != FORMAT || numbers[1] != size ||
	    numbers[2] != seal)
		return false;
	for (out->count = 0; *text && out->count < ANCESTRY_MAX; out->count++) {
		if (!parse_item(&text, numbers))
			return false;
		out->items[out->count] = (struct ancestor){ numbers[0], numbers[1], numbers[2] };
	}
	return out->count;
}

void ancestry_read(const struct fields *meta, uint64_t size, const char *etag, struct ancestry *out)
{
	const char *id = fields_get(meta, META_WRITE_ID);
	uint64_t seal = id ? seal_of(meta, id, size) : 0;

	if (!id || !parse_record(id + meta_write_id_len(id), size, seal, out))
		*out = (struct ancestry){ .count = 1, .items[0].writer = seal };
	out->items[0].etag = *etag ? name_of(etag, strlen(etag), size) : 0;
}

/* Return: whether the item fits, so that @text stays within @limit bytes. */
static bool add_item(struct strbuf *text, size_t limit, uint64_t first, uint64_t second,
		     uint64_t third)
{
	size_t before = text->len;

	strbuf_printf(text, "/%" PRIx64 ".%" PRIx64, first, second);
	if (third)
		strbuf_printf(text, ".%" PRIx64, third);
	if (text->len <= limit)
		return true;
	strbuf_truncate(text, before);
	return false;
}

void ancestry_write(struct fields *meta, uint64_t size, const struct ancestry *ancestry)
{
	const char *id = fields_get(meta, META_WRITE_ID);
	const struct ancestor *each = ancestry->items;
	size_t others, limit;
	struct strbuf text = { 0 };

	if (!id)
		return;
	others = meta_user_size(meta) - strlen(id);
	limit = STORE_USER_META_MAX - MIN(others, STORE_USER_META_MAX);
	strbuf_add(&text, id, meta_write_id_len(id));
	if (add_item(&text, limit, FORMAT, size, seal_of(meta, id, size)))
		while (each < ancestry->items + ancestry->count &&
		       add_item(&text, limit, each->writer, each->commit, each->etag))
			each++;
	meta->failed |= text.failed;
	if (each > ancestry->items && !text.failed)
		fields_set(meta, META_WRITE_ID, text.data);
	strbuf_free(&text);
}

void ancestry_make_room(struct fields *meta)
{
	for (struct field *field = meta->items; field < meta->items + meta->count; field++)
		if (strcmp(field->name, META_WRITE_ID) == 0 &&
		    meta_user_size(meta) > STORE_USER_META_MAX)
			field->value[meta_write_id_len(field->value)] = '\0';
}

void ancestry_add(struct ancestry *ancestry, struct ancestor child)
{
	struct ancestry grown = { 1, { child } };

	for (unsigned i = 0; i < ancestry->count && grown.count < ANCESTRY_MAX; i++)
		if (!child.writer || ancestry->items[i].writer != child.writer)
			grown.items[grown.count++] = ancestry->items[i];
	*ancestry = grown;
}

struct ancestor ancestry_next(const struct ancestry *base, struct ancestor previous)
{
	uint64_t random;

	for (unsigned i = 0; i < base->count && previous.writer; i++)
		if (base->items[i].writer == previous.writer &&
		    base->items[i].commit == previous.commit)
			return (struct ancestor){ previous.writer, previous.commit + 1, 0 };
	random_bytes(&random, sizeof(random));
	return (struct ancestor){ (random & NAME_MASK) ?: 1, 1, 0 };
}

/*
 * Two objects that claim to be the same commit may have different bytes, as one of them may be
 * another tool's work. So their ETags decide, unless a commit was built on one that had none yet.
 */
static bool vouches_for(const struct ancestor *entry, bool is_ancestor, struct ancestor version)
{
	bool has_etags = entry->etag && version.etag;

	if (has_etags && entry->etag == version.etag)
		return true;
	if (!version.writer || entry->writer != version.writer)
		return false;
	return version.commit < entry->commit ||
	       (version.commit == entry->commit && is_ancestor && !has_etags);
}

bool ancestry_includes(const struct ancestry *ancestry, struct ancestor version)
{
	for (unsigned i = 0; i < ancestry->count; i++)
		if (vouches_for(&ancestry->items[i], i > 0, version))
			return true;
	return false;
}
