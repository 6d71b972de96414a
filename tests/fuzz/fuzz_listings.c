/*
 * Fuzzes one page of a listing, from parsing its XML to answering lookups from it.
 *
 * The input is a line with the prefix that was listed, followed by the body of the reply.
 */
#include "fuzz.h"

#include <inttypes.h>
#include <limits.h>

#include "ns/prefetch/listing_cache.h"
#include "s3/request/ops/listing.h"

static void require_valid_meta(const struct store_entry *entry)
{
	require(entry->has_meta ? !!fields_get(&entry->meta, "content-type") : !entry->meta.count);
	for (size_t i = 0; i < entry->meta.count; i++) {
		const struct field *field = &entry->meta.items[i];

		require(skip_prefix(field->name, STORE_USER_META) ||
			same_text(field->name, "content-type"));
		require(fields_get(&entry->meta, field->name) == field->value);
		require(!strpbrk(field->value, "\r\n"));
	}
}

static void require_valid_page(const struct store_page *page)
{
	require(!page->next || *page->next);
	for (size_t i = 0; i < page->count; i++) {
		const struct store_entry *entry = &page->entries[i];

		require(!i || strcmp(entry[-1].name, entry->name) <= 0);
		require(entry->object.size <= INT64_MAX && !strpbrk(entry->object.etag, "\"\r\n"));
		require(store_page_find(page, entry->name));
		require_valid_meta(entry);
	}
}

static bool fits_xml(const char *text)
{
	return utf8_valid(text) && !strstr(text, "\uFFFE") && !strstr(text, "\uFFFF");
}

/*
 * Write @page as XML. If XML can represent all the names, escape them as a store that ignores
 * encoding-type does. Otherwise URL-encode them.
 */
static void format_page(const struct store_page *page, const char *prefix, struct strbuf *xml)
{
	bool plain = fits_xml(prefix);
	void (*encode)(struct strbuf * sb, const char *text);

	for (size_t i = 0; i < page->count; i++)
		plain &= fits_xml(page->entries[i].name);
	encode = plain ? xml_escape : uri_encode_path;
	strbuf_puts(xml, "<ListBucketResult>");
	for (size_t i = 0; i < page->count; i++) {
		strbuf_puts(xml, "<Contents><Key>");
		encode(xml, prefix);
		encode(xml, page->entries[i].name);
		strbuf_printf(xml, "</Key><Size>%" PRIu64 "</Size></Contents>",
			      page->entries[i].object.size);
	}
	strbuf_puts(xml, plain ? "" : "<EncodingType>url</EncodingType>");
	strbuf_puts(xml, "<IsTruncated>false</IsTruncated></ListBucketResult>");
}

/*
 * Formatting and parsing the page must give the same entries. A truncated body must be an error,
 * and never a shorter page.
 */
static void try_round_trip(const struct store_page *page, const char *prefix, size_t cut)
{
	struct store_req whole = { 0 }, part = { 0 };
	struct strbuf xml = { 0 };

	format_page(page, prefix, &xml);
	require(s3_parse_listing(xml.data, xml.len, prefix, &whole.reply.page) == 0);
	require(whole.reply.page.count == page->count && !whole.reply.page.next);
	for (size_t i = 0; i < page->count; i++)
		require(same_text(whole.reply.page.entries[i].name, page->entries[i].name));
	require(s3_parse_listing(xml.data, cut % xml.len, prefix, &part.reply.page) == -EBADMSG);
	store_req_fini(&part);
	store_req_fini(&whole);
	strbuf_free(&xml);
}

/* A key that is on the page is never said to be absent. */
static void try_lookups(struct store_page *page, const char *prefix)
{
	struct dir_listing listing = { 0 };
	struct fields names = { 0 };
	bool is_last = !page->next;
	struct listing_page *cached;
	struct listing_cache all;
	struct listed_name found;

	for (size_t i = 0; i < page->count; i++) {
		const char *name = page->entries[i].name;

		if (*name && strlen(name) <= NAME_MAX && !strchr(name, '/'))
			fields_add(&names, name, "");
	}
	listing_cache_init(&all, NULL, NULL, 0, 32 * MIB, true);
	cached = page_create(prefix, NULL, page, 1);
	require(cached);
	listing_add(&all, &listing, cached);
	listing_put_page(&all, cached);
	for (size_t i = 0; i < names.count; i++)
		require(listing_find(&all, &listing, names.items[i].name, &found)
				? found.kind != NAME_ABSENT
				: !is_last);
	listing_clear(&all, &listing);
	require(listing_cache_size(&all) == 0);
	listing_cache_fini(&all);
	fields_free(&names);
}

void fuzz_one(struct input input)
{
	char *prefix = take_line(&input);
	struct store_req req = { 0 };
	struct store_page *page = &req.reply.page;
	int ret = s3_parse_listing(input.data, input.len, prefix, page);

	require(ret == 0 || ret == -EBADMSG);
	if (!ret) {
		require_valid_page(page);
		try_round_trip(page, prefix, input.len);
		try_lookups(page, prefix);
	}
	store_req_fini(&req);
	free(prefix);
}
