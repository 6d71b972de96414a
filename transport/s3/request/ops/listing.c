#include "listing.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/parse.h"
#include "common.h"
#include "list_cursor.h"
#include "transport/xml.h"

struct listing_parser {
	struct store_page *page;
	size_t room;
	struct store_entry entry; /* the entry that is being parsed */
	bool has_size;
	bool url_encoded, truncated, says_if_truncated;
};

static int replace(char **string, const char *text)
{
	free(*string);
	*string = strdup(text);
	return *string ? 0 : -ENOMEM;
}

static int add_entry(struct listing_parser *listing, bool is_prefix)
{
	struct store_page *page = listing->page;

	if (!listing->entry.name || (!is_prefix && !listing->has_size))
		return -EBADMSG;
	if (page->count == listing->room) {
		size_t room = MAX(2 * listing->room, 4);
		struct store_entry *entries = reallocarray(page->entries, room, sizeof(*entries));

		if (!entries)
			return -ENOMEM;
		page->entries = entries;
		listing->room = room;
	}
	page->entries[page->count++] = listing->entry;
	listing->entry = (struct store_entry){ 0 };
	listing->has_size = false;
	return 0;
}

static int on_element(void *ctx, const char *full_path, char *text)
{
	const char *path = skip_prefix(full_path, "ListBucketResult/");
	struct listing_parser *listing = ctx;
	struct store_object *object = &listing->entry.object;

	if (!path)
		return 0;
	if (strcmp(path, "Contents/Key") == 0 || strcmp(path, "CommonPrefixes/Prefix") == 0)
		return replace(&listing->entry.name, text);
	if (strcmp(path, "Contents") == 0 || strcmp(path, "CommonPrefixes") == 0)
		return add_entry(listing, strcmp(path, "Contents") != 0);
	if (strcmp(path, "NextContinuationToken") == 0)
		return replace(&listing->page->next, text);

	if (strcmp(path, "Contents/Size") == 0) {
		listing->has_size = !parse_u64(text, &object->size) && object->size <= INT64_MAX;
	} else if (strcmp(path, "Contents/ETag") == 0) {
		/* Some stores list no ETag for a directory marker. */
		s3_copy_etag(text, object->etag);
	} else if (strcmp(path, "Contents/LastModified") == 0) {
		date_parse(DATE_ISO, text, &object->mtime);
	} else if (strcmp(path, "EncodingType") == 0) {
		listing->url_encoded = strcmp(text, "url") == 0;
	} else if (strcmp(path, "IsTruncated") == 0) {
		listing->truncated = strcmp(text, "true") == 0;
		listing->says_if_truncated = listing->truncated || strcmp(text, "false") == 0;
	}
	return 0;
}

/*
 * Decode the names and remove @prefix. This is done only after the whole document has been parsed,
 * because EncodingType may follow the keys. A key that contains a NUL is dropped, as no path can
 * name it.
 */
static int decode_names(struct store_page *page, bool url_encoded, const char *prefix)
{
	size_t kept = 0;
	int ret = 0;

	for (size_t i = 0; i < page->count; i++) {
		struct store_entry *entry = &page->entries[i];
		int decoded = url_encoded ? uri_decode(entry->name, true) : 0;
		const char *name = decoded ? NULL : skip_prefix(entry->name, prefix);

		if (!name) {
			ret = decoded == -EILSEQ ? ret : -EBADMSG;
			free(entry->name);
			continue;
		}
		memmove(entry->name, name, strlen(name) + 1);
		page->entries[kept++] = *entry;
	}
	page->count = kept;
	return ret;
}

static int by_name(const void *left, const void *right)
{
	const struct store_entry *a = left, *b = right;

	return strcmp(a->name, b->name);
}

int s3_parse_listing(const char *xml, size_t len, const char *prefix, struct store_page *page)
{
	struct listing_parser listing = { .page = page };
	int ret = xml_parse_reply(xml, len, on_element, &listing);

	free(listing.entry.name);
	if (ret)
		return ret;
	if (!listing.says_if_truncated || (listing.truncated && (!page->next || !*page->next)))
		return -EBADMSG;
	if (!listing.truncated) {
		free(page->next);
		page->next = NULL;
	}
	ret = decode_names(page, listing.url_encoded, prefix);
	if (!ret && page->count)
		qsort(page->entries, page->count, sizeof(*page->entries), by_name);
	return ret;
}

void s3_build_list(struct s3_call *call, struct fields *query)
{
	const struct store_req *req = call->req;

	fields_add(query, "list-type", "2");
	fields_add(query, "encoding-type", "url");
	fields_addf(query, "prefix", "%s%s", call->s3->config.prefix, req->key);
	if (!req->recursive)
		fields_add(query, "delimiter", "/");
	if (req->max_keys)
		fields_addf(query, "max-keys", "%u", req->max_keys);
	if (req->cursor)
		fields_add(query, "continuation-token", s3_cursor_token(req->cursor));
	else if (req->start_after)
		fields_addf(query, "start-after", "%s%s", call->s3->config.prefix,
			    req->start_after);
}

int s3_read_list(struct s3_call *call)
{
	const struct strbuf *body = &call->http.reply.body;
	struct store_req *req = call->req;
	struct store_page *page = &req->reply.page;
	struct strbuf prefix = { 0 };
	int ret;

	strbuf_printf(&prefix, "%s%s", call->s3->config.prefix, req->key);
	ret = strbuf_error(&prefix);
	if (!ret)
		ret = s3_parse_listing(strbuf_str(body), body->len, prefix.data, page);
	strbuf_free(&prefix);
	if (ret == -ENOMEM)
		return err_nomem(&req->reply.err);
	if (ret)
		return s3_bad_reply(call, "is not an S3 listing");
	ret = s3_follow_cursor(req->cursor, page, &req->reply.err);
	if (ret == -EBADMSG)
		call->retry_limit = S3_FEW_ATTEMPTS;
	return ret;
}
