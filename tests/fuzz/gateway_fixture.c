#include "gateway_fixture.h"

#include <ctype.h>
#include <ftw.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "backend/dir/dir_backend.h"
#include "backend/dir/files/xattr_record.h"
#include "base/clock.h"
#include "base/hash.h"
#include "s3/dispatch.h"
#include "s3/operations.h"
#include "transport/xml.h"

int __wrap_clock_gettime(clockid_t clock, struct timespec *out);
int __wrap_fsync(int fd);

static struct fabrics no_fabrics;
static struct s3_service service = { .fabrics = &no_fabrics, .keys = { "id", "secret" } };
static char root[PATH_MAX];
static struct fields variables, initial_variables;
static uint64_t tree_hash, initial_tree_hash; /* hashes of the scratch directory's contents */
static long ticks;

int __wrap_clock_gettime(clockid_t clock, struct timespec *out)
{
	*out = (struct timespec){ FUZZ_NOW, ++ticks % SEC };
	return 0;
}

int __wrap_fsync(int fd)
{
	return 0;
}

const char *fixture_path(const char *fmt, ...)
{
	static char path[2 * PATH_MAX];
	char *below = stpcpy(stpcpy(path, root), "/");
	va_list args;

	va_start(args, fmt);
	vsnprintf(below, path + sizeof(path) - below, fmt, args);
	va_end(args);
	return path;
}

const char *fixture_upload_id(void)
{
	return fields_get(&initial_variables, "ID");
}

static int hash_entry(const char *path, const struct stat *st, int type, struct FTW *place)
{
	char record[RECORD_MAX];
	ssize_t len = lgetxattr(path, RECORD_XATTR, record, sizeof(record));

	require(place->level != 1 || same_text(path, root));
	tree_hash += hash_text(path) * (hash_bytes(record, MAX(len, 0)) +
					(type == FTW_F ? st->st_ino + st->st_size : 0));
	return 0;
}

/* Hash the scratch directory. Return: whether it has changed since the last call. */
static bool tree_has_changed(void)
{
	uint64_t before = tree_hash;

	tree_hash = 0;
	require(nftw(scratch_dir(), hash_entry, 16, FTW_PHYS) == 0);
	return tree_hash != before;
}

static void add_default(struct client_request *req, const char *name, const char *value)
{
	if (!request_header(req, name))
		request_add_header(req, name, value);
}

static void sign(struct client_request *req, const char *method)
{
	const struct sigv4_request signable = {
		.scope = { request_header(req, "x-amz-date"), "us-east-1", "s3" },
		.method = method,
		.path = req->path,
		.query = &req->query,
		.headers = &req->headers,
		.payload_hash = request_header(req, PAYLOAD_HASH_HEADER),
	};
	struct strbuf value = { 0 };

	require(!sigv4_authorization(&value, &signable, service.keys.access_key,
				     service.keys.secret));
	request_add_header(req, "authorization", value.data);
	strbuf_free(&value);
}

/* Parse the headers, and add those that are missing. Return: whether we signed the request. */
static bool take_headers(struct input *text, struct client_request *req, const char *method)
{
	struct fields headers = { 0 };
	char length[24];

	take_fields(text, &headers);
	for (size_t i = 0; i < headers.count; i++)
		request_add_header(req, headers.items[i].name, headers.items[i].value);
	fields_free(&headers);
	snprintf(length, sizeof(length), "%zu", text->len);
	if (!request_header(req, "transfer-encoding"))
		add_default(req, "content-length", length);
	add_default(req, "host", "gateway");
	add_default(req, "x-amz-date", "20130524T000000Z");
	add_default(req, PAYLOAD_HASH_HEADER, SIGV4_UNSIGNED_PAYLOAD);
	if (request_header(req, "authorization") || fields_get(&req->query, "Signature"))
		return false;
	sign(req, method);
	return true;
}

struct reply_document {
	struct strbuf last_key;
	unsigned entries;
	bool url_encoded;
};

static int on_element(void *ctx, const char *path, char *text)
{
	const char *name = strrchr(path, '/') ?: "";
	struct reply_document *document = ctx;

	if (same_text(name, "/UploadId"))
		fields_set(&variables, "ID", text);
	if (same_text(name, "/ETag"))
		fields_set(&variables, "ETAG", text);
	if (same_text(name, "/NextContinuationToken"))
		fields_set(&variables, "NEXT", text);
	document->url_encoded |= same_text(name, "/EncodingType");
	document->entries += same_text(name, "/Contents") || same_text(name, "/CommonPrefixes");
	if (same_text(name, "/KeyCount"))
		require(strtoul(text, NULL, 10) == document->entries);
	if (same_text(path, "ListBucketResult/Contents/Key")) {
		require(!document->url_encoded || uri_decode(text, true) == 0);
		require(strcmp(strbuf_str(&document->last_key), text) < 0);
		strbuf_truncate(&document->last_key, 0);
		strbuf_puts(&document->last_key, text);
	}
	return 0;
}

/*
 * A key may contain characters that XML cannot represent. As on AWS, a listing with such a key is
 * then invalid XML, unless the request asked for URL encoding.
 */
static bool may_hold_raw_keys(const struct client_request *req)
{
	return req->reply.status == 200 && same_text(req->method, "GET") && !req->name.key &&
	       !*request_param(req, "encoding-type");
}

static bool has_forbidden_character(const char *xml)
{
	for (const char *p = xml; (p = strstr(p, "&#")); p++)
		if (strtol(p + 2, NULL, 10) < ' ')
			return true;
	return strstr(xml, "\uFFFE") || strstr(xml, "\uFFFF");
}

static void check_document(const struct client_request *req)
{
	const struct strbuf *xml = &req->reply.document;
	struct reply_document document = { 0 };

	require(req->reply.status < 400 || xml->len);
	if (xml->len && xml_parse(xml->data, xml->len, on_element, &document))
		require(may_hold_raw_keys(req) && has_forbidden_character(xml->data));
	strbuf_free(&document.last_key);
}

static void check_headers(const struct fields *headers)
{
	for (size_t i = 0; i < headers->count; i++) {
		const struct field *header = &headers->items[i];

		require(*header->name && !strpbrk(header->value, "\r\n"));
		for (const char *p = header->name; *p; p++)
			require(isgraph((unsigned char)*p));
	}
	if (fields_get(headers, "ETag"))
		fields_set(&variables, "ETAG", fields_get(headers, "ETag"));
}

static void check_range(const struct client_reply *reply)
{
	const struct byte_range *range = &reply->content->range;
	uint64_t size = container_of(reply->content, struct object_reader, body)->info.size;
	char expected[80];

	require(range->first <= size && range->len <= size - range->first);
	if (reply->status != 206) {
		require(reply->status == 200 && range->len == size);
		return;
	}
	snprintf(expected, sizeof(expected), "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, range->first,
		 range->first + range->len - 1, size);
	require(range->len && same_text(fields_get(&reply->headers, "Content-Range"), expected));
}

/* After a successful PUT the object must read back the same. After a DELETE it must be gone. */
static void check_effect(const struct client_request *req, struct input body)
{
	const struct storage_ops *ops = service.storage->ops;
	const struct get_request get = { .name = req->name };
	bool put = same_text(req->operation->name, "PutObject");
	struct object_reader *reader;
	struct s3_error error;
	char *stored;

	if (same_text(req->operation->name, "DeleteObject"))
		require(ops->get_object(service.storage, &get, &reader, &error) == -ENOENT);
	if (!put || skip_prefix(request_header(req, PAYLOAD_HASH_HEADER), "STREAMING-"))
		return;
	stored = malloc(body.len + 1);
	require(stored && ops->get_object(service.storage, &get, &reader, &error) == 0);
	require(reader->info.size == body.len &&
		reader->body.ops->read(&reader->body, stored, body.len, &error) == 0);
	require(same_bytes((struct input){ stored, body.len }, body));
	require(reader->headers.count == req->stored_headers.count);
	reader->body.ops->close(&reader->body);
	free(stored);
}

static void check_reply(const struct client_request *req, struct input body)
{
	bool succeeded = req->reply.status / 100 == 2;
	bool reads = same_text(req->method, "GET") || same_text(req->method, "HEAD");

	require(req->reply.status >= 200 && req->reply.status < 600);
	require(!tree_has_changed() || (succeeded && !reads));
	check_headers(&req->reply.headers);
	check_document(req);
	if (req->reply.content)
		check_range(&req->reply);
	if (succeeded)
		check_effect(req, body);
}

unsigned fixture_request(struct input text)
{
	struct strbuf expanded = { 0 };
	char *method, *target;
	struct input line;
	struct client_request req;
	unsigned status;
	bool is_signed;

	expand(text, &variables, &expanded);
	text = input_in(&expanded);
	line = take_until(&text, "\n");
	method = text_of(take_until(&line, " "));
	target = text_of(line);
	require(request_init(&req, &service, target) == 0);
	is_signed = take_headers(&text, &req, method);
	request_begin(&req, method, -1);
	for (struct input rest = text; rest.len;) {
		struct input piece = take_bytes(&rest, 1 + text.len / 2);

		request_feed(&req, piece.data, piece.len);
	}
	request_finish(&req);
	status = req.reply.status;
	require(is_signed || (status >= 400 && !req.operation));
	check_reply(&req, text);
	request_fini(&req);
	free(target);
	free(method);
	strbuf_free(&expanded);
	return status;
}

void fixture_restart(void)
{
	struct err err;

	if (service.backend)
		service.backend->ops->close(service.backend);
	require(dir_backend_open(root, &service.storage, &err) == 0);
	service.backend = &service.storage->backend;
	tree_has_changed();
}

static void populate(void)
{
	static const char *const requests[] = {
		"PUT /b",
		("PUT /b/k\nx-amz-meta-a: 1\nx-amz-checksum-crc32: TCdQvQ==\n\n" FIXTURE_CONTENT),
		"PUT /b/d/",
		"PUT /b/d/e/f\n\nf",
		"POST /b/u?uploads\nx-amz-checksum-algorithm: CRC32",
		"PUT /b/u?uploadId=$ID&partNumber=2\nx-amz-copy-source: b/k",
		("PUT /b/u?uploadId=$ID&partNumber=1\nx-amz-checksum-crc32: "
		 "TCdQvQ==\n\n" FIXTURE_CONTENT),
	};

	remove_tree(root);
	require(mkdir(root, 0700) == 0);
	fixture_restart();
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		require(fixture_request(input_of(requests[i])) == 200);
	initial_tree_hash = tree_hash;
	fields_copy(&initial_variables, &variables);
}

void fixture_reset(void)
{
	if (tree_hash != initial_tree_hash)
		populate();
	fields_copy(&variables, &initial_variables);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	snprintf(root, sizeof(root), "%s/root", scratch_dir());
	populate();
	return 0;
}
