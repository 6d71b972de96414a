#include "listing.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/parse.h"
#include "common.h"
#include "list_cursor.h"
#include "metadata.h"
#include "transport/xml.h"

enum {
	/* More fields than fit in STORE_USER_META_MAX, unless their names are very short. */
	META_FIELDS_MAX = 256,
	/* Later attempts leave out the metadata, in case it is why the earlier ones have failed. */
	ATTEMPTS_WITH_META = 3,
};

struct listing_parser {
	struct store_page *page;
	size_t room;
	struct store_entry entry; /* the entry that is being parsed */
	struct fields listed;	  /* its metadata so far, as the store spells it */
	bool has_size, meta_in_doubt;
	bool url_encoded, truncated, says_if_truncated;
};

static int replace(char **string, const char *text)
{
	free(*string);
	*string = strdup(text);
	return *string ? 0 : -ENOMEM;
}

/*
 * Whether a HEAD would surely give the same value. MinIO replaces bytes that XML cannot hold, some
 * of its releases encode all but ASCII in a header, and HTTP drops blanks at either end.
 */
static bool is_same_in_header(const char *value)
{
	size_t len = strlen(value);

	for (size_t i = 0; i < len; i++)
		if (value[i] < ' ' || value[i] > '~')
			return false;
	return !len || (value[0] != ' ' && value[len - 1] != ' ');
}

/* MinIO lists each stored header as an element of that name. Any other form is not trusted. */
static void add_meta_field(struct listing_parser *listing, const char *name, const char *value)
{
	bool wanted = strcasecmp(name, "content-type") == 0 ||
		      strncasecmp(name, STORE_USER_META, strlen(STORE_USER_META)) == 0;

	if (strchr(name, '/') || listing->listed.count == META_FIELDS_MAX ||
	    (wanted && (!is_same_in_header(value) || fields_get(&listing->listed, name))))
		listing->meta_in_doubt = true;
	else if (wanted)
		fields_add(&listing->listed, name, value);
}

/*
 * Every object has a content type. If none is listed, the store has withheld the metadata, as MinIO
 * does from keys that may not read the object, or does not list headers by their own names.
 */
static int take_meta(struct listing_parser *listing, bool is_prefix)
{
	struct store_entry *entry = &listing->entry;
	int ret = fields_error(&listing->listed);

	entry->has_meta = !is_prefix && !listing->meta_in_doubt &&
			  fields_get(&listing->listed, "content-type");
	if (!ret && entry->has_meta)
		ret = s3_read_meta(&listing->listed, &entry->meta);
	fields_free(&listing->listed);
	listing->meta_in_doubt = false;
	return ret;
}

static int add_entry(struct listing_parser *listing, bool is_prefix)
{
	struct store_page *page = listing->page;

	if (!listing->entry.name || (!is_prefix && !listing->has_size))
		return -EBADMSG;
	if (take_meta(listing, is_prefix))
		return -ENOMEM;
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
	const char *header;

	if (!path)
		return 0;
	if (strcmp(path, "Contents/Key") == 0 || strcmp(path, "CommonPrefixes/Prefix") == 0)
		return replace(&listing->entry.name, text);
	if (strcmp(path, "Contents") == 0 || strcmp(path, "CommonPrefixes") == 0)
		return add_entry(listing, strcmp(path, "Contents") != 0);
	if (strcmp(path, "NextContinuationToken") == 0)
		return replace(&listing->page->next, text);

	header = skip_prefix(path, "Contents/UserMetadata/");
	if (header) {
		add_meta_field(listing, header, text);
	} else if (strcmp(path, "Contents/Size") == 0) {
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
			store_entry_fini(entry);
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

	store_entry_fini(&listing.entry);
	fields_free(&listing.listed);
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

static bool asks_for_meta(const struct s3_call *call)
{
	return call->req->op == STORE_LIST && call->req->with_meta &&
	       !(call->fallbacks & S3_FALLBACK_PLAIN_LISTING);
}

bool s3_retry_as_plain_listing(struct s3_call *call)
{
	const struct http_reply *http = &call->http.reply;
	int result = call->req->reply.result;

	if (!asks_for_meta(call) || !http->status || (result != -EIO && result != -EACCES))
		return false;
	call->fallbacks |= S3_FALLBACK_PLAIN_LISTING;
	/* A reply that is too long concerns one page, and a denial may concern one prefix. */
	if (result == -EIO && http->status / 100 != 2)
		call->fallbacks |= S3_FALLBACK_META_REFUSED;
	return true;
}

void s3_build_list(struct s3_call *call, struct fields *query)
{
	const struct store_req *req = call->req;

	if (call->s3->cannot_list_meta || call->attempts > ATTEMPTS_WITH_META)
		call->fallbacks |= S3_FALLBACK_PLAIN_LISTING;
	if (asks_for_meta(call))
		fields_add(query, "metadata", "true");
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
	if (ret) {
		/* MinIO's XML is malformed if a header's name is not valid for an element. */
		call->fallbacks |= S3_FALLBACK_PLAIN_LISTING;
		return s3_bad_reply(call, "is not an S3 listing");
	}
	if (*s3_reply_header(call, RENAMES_HEADER))
		call->attempt.server->endpoint->offers_renames = true;
	if (call->fallbacks & S3_FALLBACK_META_REFUSED)
		call->s3->cannot_list_meta = true;
	ret = s3_follow_cursor(req->cursor, page, &req->reply.err);
	if (ret == -EBADMSG)
		call->retry_limit = S3_FEW_ATTEMPTS;
	return ret;
}
