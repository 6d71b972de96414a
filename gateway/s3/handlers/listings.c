#include "s3/handlers/listings.h"

#include <stdio.h>
#include <string.h>

#include "base/parse.h"
#include "s3/request/reply.h"
#include "s3/request/xml_writer.h"
#include "transport/token.h"

#define BUCKETS_MAX 10000

/* The XML reply to a listing, as it is being built. */
struct list_reply {
	struct list_page listing;
	struct client_request *req;
	const char *root; /* the name of the root element */
	struct strbuf *xml;
	struct strbuf prefixes; /* <CommonPrefixes>, which must follow all <Contents> */
	bool url_encoded;
	unsigned limit;
	char after[KEY_MAX + 1]; /* decoded from the continuation token */

	/* The last entry that was added. The next page starts after it. */
	char last[KEY_MAX + 1], last_id[UPLOAD_ID_SIZE];
	unsigned last_part;
};

/* Append an element that holds a key, URL-encoded if the client asked for that. */
static void add_key(const struct list_reply *page, struct strbuf *xml, const char *name,
		    const char *key)
{
	xml_open(xml, name);
	if (page->url_encoded)
		uri_encode_path(xml, key);
	else
		xml_escape(xml, key);
	xml_close(xml, name);
}

/* If the request has the query @parameter, repeat its value in the element @name. */
static void echo_parameter(struct list_reply *page, const char *name, const char *parameter)
{
	const char *value = request_param(page->req, parameter);

	if (*value)
		add_key(page, page->xml, name, value);
}

/* Remember @entry as the last one on the page. */
static struct list_reply *note_entry(struct list_page *listing, const struct list_entry *entry)
{
	struct list_reply *page = container_of(listing, struct list_reply, listing);

	snprintf(page->last, sizeof(page->last), "%s", entry->name);
	snprintf(page->last_id, sizeof(page->last_id), "%s", entry->upload_id ?: "");
	page->last_part = entry->part;
	return page;
}

/* Read a numeric query parameter, capped at @max. If it is absent, @number is left unchanged. */
static int read_number(struct client_request *req, const char *parameter, unsigned max,
		       unsigned *number)
{
	const char *text = fields_get(&req->query, parameter);
	uint64_t value;

	if (!text)
		return 0;
	if (parse_u64(text, &value))
		return s3_error_set(&req->error, S3_ERR_INVALID_ARGUMENT, "%s is not a number",
				    parameter);
	*number = MIN(value, max);
	return 0;
}

/*
 * Read the parameters that all listings share, and start the reply. The caller must have set @req,
 * @root, @listing.add and @limit in @page. @limit is the most entries that a page may have, and the
 * request may lower it.
 */
static int page_start(struct list_reply *page, const char *limit_parameter,
		      const char *after_parameter)
{
	struct client_request *req = page->req;
	const char *encoding = request_param(req, "encoding-type");
	int ret = read_number(req, limit_parameter, page->limit, &page->limit);

	if (ret)
		return ret;
	page->url_encoded = *encoding;
	if (page->url_encoded && strcmp(encoding, "url") != 0)
		return s3_error_set(&req->error, S3_ERR_INVALID_ARGUMENT,
				    "encoding-type must be url");
	page->listing.prefix = request_param(req, "prefix");
	page->listing.delimiter = request_param(req, "delimiter");
	page->listing.after = request_param(req, after_parameter);
	page->listing.after_id = request_param(req, "upload-id-marker");
	page->listing.remaining = page->limit;
	page->xml = reply_document(req, page->root);
	if (page->url_encoded)
		xml_text(page->xml, "EncodingType", "url");
	return 0;
}

/*
 * A page with a limit of 0 is never reported as truncated: it has no last entry to continue from.
 */
static bool has_more(const struct list_reply *page)
{
	return page->listing.truncated && page->limit;
}

static int page_end(struct list_reply *page)
{
	xml_bool(page->xml, "IsTruncated", has_more(page));
	xml_close(page->xml, page->root);
	return 0;
}

static void add_bucket(struct list_page *listing, const struct list_entry *entry)
{
	struct strbuf *xml = note_entry(listing, entry)->xml;

	xml_open(xml, "Bucket");
	xml_text(xml, "Name", entry->name);
	xml_date(xml, "CreationDate", entry->info.mtime);
	xml_close(xml, "Bucket");
}

int op_list_buckets(struct client_request *req)
{
	struct list_reply page = { .listing.add = add_bucket,
				   .req = req,
				   .root = "ListAllMyBucketsResult",
				   .limit = BUCKETS_MAX };
	int ret = page_start(&page, "max-buckets", "continuation-token");

	if (ret)
		return ret;
	xml_open(page.xml, "Buckets");
	ret = req->storage->ops->list_buckets(req->storage, &page.listing, &req->error);
	xml_close(page.xml, "Buckets");
	if (has_more(&page))
		xml_text(page.xml, "ContinuationToken", page.last);
	xml_close(page.xml, page.root);
	return ret;
}

static void add_content(struct strbuf *xml, const struct object_info *info)
{
	xml_date(xml, "LastModified", info->mtime);
	xml_etag(xml, info->etag);
	xml_number(xml, "Size", info->size);
}

static void add_object(struct list_page *listing, const struct list_entry *entry)
{
	struct list_reply *page = note_entry(listing, entry);

	if (entry->is_prefix) {
		xml_open(&page->prefixes, "CommonPrefixes");
		add_key(page, &page->prefixes, "Prefix", entry->name);
		xml_close(&page->prefixes, "CommonPrefixes");
		return;
	}
	xml_open(page->xml, "Contents");
	add_key(page, page->xml, "Key", entry->name);
	add_content(page->xml, &entry->info);
	xml_text(page->xml, "StorageClass",
		 *entry->info.storage_class ? entry->info.storage_class : STORAGE_CLASS_DEFAULT);
	if (entry->headers)
		xml_stored_headers(page->xml, entry->headers);
	xml_close(page->xml, "Contents");
}

/* A continuation token is the last name of the previous page, in base64. */
static int read_continuation(struct list_reply *page)
{
	const char *token = request_param(page->req, "continuation-token");

	if (!*token)
		return 0;
	if (base64_decode(token, strlen(token), page->after, KEY_MAX) < 0)
		return s3_error_set(&page->req->error, S3_ERR_INVALID_ARGUMENT,
				    "the continuation token is not one of ours");
	page->listing.after = page->after;
	xml_text(page->xml, "ContinuationToken", token);
	return 0;
}

/* The part that ListObjects and ListObjectsV2 have in common. */
static int list_objects(struct client_request *req, struct list_reply *page,
			const char *after_parameter)
{
	int ret;

	*page = (struct list_reply){
		.listing.add = add_object, .req = req, .root = "ListBucketResult", .limit = PAGE_MAX
	};
	ret = page_start(page, "max-keys", after_parameter) ?: read_continuation(page);
	if (ret)
		return ret;
	page->listing.with_headers = strcmp(request_param(req, "metadata"), "true") == 0;
	xml_text(page->xml, "Name", req->name.bucket);
	add_key(page, page->xml, "Prefix", page->listing.prefix);
	echo_parameter(page, "Delimiter", "delimiter");
	xml_number(page->xml, "MaxKeys", page->limit);
	ret = req->storage->ops->list_objects(req->storage, req->name.bucket, &page->listing,
					      &req->error);
	strbuf_puts(page->xml, strbuf_str(&page->prefixes));
	page->xml->failed |= page->prefixes.failed;
	strbuf_free(&page->prefixes);
	return ret;
}

int op_list_objects(struct client_request *req)
{
	struct list_reply page;
	int ret = list_objects(req, &page, "marker");

	if (ret)
		return ret;
	add_key(&page, page.xml, "Marker", page.listing.after);
	if (has_more(&page))
		add_key(&page, page.xml, "NextMarker", page.last);
	return page_end(&page);
}

int op_list_objects_v2(struct client_request *req)
{
	char token[BASE64_SIZE(KEY_MAX)];
	struct list_reply page;
	int ret;

	if (strcmp(request_param(req, "list-type"), "2") != 0)
		return s3_error_set(&req->error, S3_ERR_INVALID_ARGUMENT, "list-type must be 2");
	ret = list_objects(req, &page, "start-after");
	if (ret)
		return ret;
	fields_add(&req->reply.headers, RENAMES_HEADER, "true");
	echo_parameter(&page, "StartAfter", "start-after");
	xml_number(page.xml, "KeyCount", page.limit - page.listing.remaining);
	if (has_more(&page)) {
		base64_encode(page.last, strlen(page.last), token);
		xml_text(page.xml, "NextContinuationToken", token);
	}
	return page_end(&page);
}

static void add_upload(struct list_page *listing, const struct list_entry *entry)
{
	struct list_reply *page = note_entry(listing, entry);

	xml_open(page->xml, "Upload");
	add_key(page, page->xml, "Key", entry->name);
	xml_text(page->xml, "UploadId", entry->upload_id);
	xml_date(page->xml, "Initiated", entry->info.mtime);
	xml_close(page->xml, "Upload");
}

int op_list_uploads(struct client_request *req)
{
	struct list_reply page = { .listing.add = add_upload,
				   .req = req,
				   .root = "ListMultipartUploadsResult",
				   .limit = PAGE_MAX };
	int ret = page_start(&page, "max-uploads", "key-marker");

	if (!ret)
		ret = req->storage->ops->list_uploads(req->storage, req->name.bucket, &page.listing,
						      &req->error);
	if (ret)
		return ret;
	xml_text(page.xml, "Bucket", req->name.bucket);
	echo_parameter(&page, "Prefix", "prefix");
	echo_parameter(&page, "KeyMarker", "key-marker");
	xml_number(page.xml, "MaxUploads", page.limit);
	if (has_more(&page)) {
		add_key(&page, page.xml, "NextKeyMarker", page.last);
		xml_text(page.xml, "NextUploadIdMarker", page.last_id);
	}
	return page_end(&page);
}

static void add_part(struct list_page *listing, const struct list_entry *entry)
{
	struct strbuf *xml = note_entry(listing, entry)->xml;

	xml_open(xml, "Part");
	xml_number(xml, "PartNumber", entry->part);
	add_content(xml, &entry->info);
	xml_checksum(xml, &entry->info.checksum);
	xml_close(xml, "Part");
}

int op_list_parts(struct client_request *req)
{
	struct list_reply page = {
		.listing.add = add_part, .req = req, .root = "ListPartsResult", .limit = PAGE_MAX
	};
	const char *id = request_param(req, "uploadId");
	int ret = page_start(&page, "max-parts", "");

	if (!ret)
		ret = read_number(req, "part-number-marker", PART_NUMBER_MAX,
				  &page.listing.after_part);
	if (!ret)
		ret = req->storage->ops->list_parts(req->storage, &req->name, id, &page.listing,
						    &req->error);
	if (ret)
		return ret;
	xml_object_name(page.xml, &req->name);
	xml_text(page.xml, "UploadId", id);
	xml_number(page.xml, "PartNumberMarker", page.listing.after_part);
	xml_number(page.xml, "MaxParts", page.limit);
	if (has_more(&page))
		xml_number(page.xml, "NextPartNumberMarker", page.last_part);
	return page_end(&page);
}
