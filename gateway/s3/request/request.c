#include "s3/request/request.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/parse.h"
#include "s3/operations.h"
#include "s3/request/reply.h"

#define TARGET_MAX (16 * KIB) /* enough for a listing's three encoded keys */
#define HEADERS_MAX 512
#define HEADER_BYTES_MAX (64 * KIB)
#define DOCUMENT_MAX (4 * MIB) /* enough for 10,000 parts or 1,000 keys */
#define METADATA_PREFIX "x-amz-meta-"
#define METADATA_MAX (2 * KIB)

static bool decode(char *text, bool plus_is_space)
{
	return uri_decode(text, plus_is_space) == 0 && utf8_valid(text);
}

static int parse_query(struct client_request *req, char *query)
{
	while (query) {
		char *value = strsep(&query, "&");
		char *name = strsep(&value, "=");

		if (!decode(name, true) || (value && !decode(value, true)))
			return s3_error_set(&req->error, S3_ERR_INVALID_URI,
					    "the query is not percent-encoded UTF-8 without NUL");
		if (*name)
			fields_add(&req->query, name, value ?: "");
	}
	return 0;
}

static int parse_path(struct client_request *req)
{
	char *key = req->decoded_path + 1, *bucket;

	if (req->path[0] != '/' || !decode(key, false))
		return s3_error_set(&req->error, S3_ERR_INVALID_URI,
				    "the path is not percent-encoded UTF-8 without NUL");
	if (!*key)
		return 0;
	bucket = strsep(&key, "/");
	req->name = (struct object_name){ bucket, key && *key ? key : NULL };
	return 0;
}

int request_init(struct client_request *req, const struct s3_service *service, const char *target)
{
	char *query = strdup(target);

	*req = (struct client_request){ .service = service, .backend = service->backend };
	req->path = strsep(&query, "?");
	req->decoded_path = req->path ? strdup(req->path) : NULL;
	if (!req->decoded_path) {
		free(req->path);
		return -ENOMEM;
	}
	if (strlen(target) > TARGET_MAX)
		s3_error_format(&req->error, S3_ERR_INVALID_URI,
				"the path and query are over 16 KiB");
	else if (!parse_path(req))
		parse_query(req, query);
	return 0;
}

/* Before the reply goes out, so that a client who has it finds nothing of its request left. */
static void release_input(struct client_request *req)
{
	transfer_end(&req->transfer);
	if (req->writer)
		req->backend->ops->end_write(req->writer);
	req->writer = NULL;
	payload_free(&req->payload);
	strbuf_free(&req->document);
}

void request_fini(struct client_request *req)
{
	release_input(req);
	reply_clear(req);
	fields_free(&req->stored_headers);
	fields_free(&req->headers);
	fields_free(&req->query);
	free(req->decoded_path);
	free(req->path);
}

void request_add_header(struct client_request *req, const char *name, const char *value)
{
	size_t len = strlen(value);

	while (len && isblank((unsigned char)value[len - 1]))
		len--;
	fields_addn(&req->headers, name, strlen(name), value, len);
	if (req->headers.failed)
		return;
	for (char *p = req->headers.items[req->headers.count - 1].name; *p; p++)
		*p = tolower((unsigned char)*p);
}

int request_check_name(struct client_request *req, const struct object_name *name)
{
	if (name->bucket && !bucket_name_valid(name->bucket))
		return s3_error_set(
			&req->error, S3_ERR_INVALID_BUCKET_NAME,
			"a bucket's name is a letter or digit, and up to 62 more of those, "
			"dots, hyphens and underscores");
	if (name->key && strlen(name->key) > KEY_MAX)
		return s3_error_set(&req->error, S3_ERR_KEY_TOO_LONG, "a key has at most %d bytes",
				    KEY_MAX);
	return 0;
}

static int find_token(struct client_request *req)
{
	const char *length = request_header(req, "content-length");

	for (size_t i = 0; i < req->headers.count; i++) {
		if (!is_token_header(req->headers.items[i].name))
			continue;
		if (req->token)
			return s3_error_set(&req->error, S3_ERR_INVALID_TOKEN,
					    "there are two tokens");
		req->token = &req->headers.items[i];
	}
	if (!req->token)
		return 0;
	if (!(req->operation->flags & OP_TAKES_TOKEN))
		return s3_error_set(&req->error, S3_ERR_INVALID_TOKEN, "%s takes no token",
				    req->operation->name);
	if ((length && strcmp(length, "0") != 0) || request_header(req, "transfer-encoding") ||
	    strcmp(request_header(req, PAYLOAD_HASH_HEADER), SIGV4_UNSIGNED_PAYLOAD) != 0)
		return s3_error_set(&req->error, S3_ERR_INVALID_TOKEN,
				    "a token goes with no body, and with " SIGV4_UNSIGNED_PAYLOAD);
	return 0;
}

static int check_headers(struct client_request *req)
{
	size_t bytes = 0;

	if (req->headers.count > HEADERS_MAX)
		return s3_error_set(&req->error, S3_ERR_HEADERS_TOO_LARGE,
				    "there are over %d headers", HEADERS_MAX);
	for (size_t i = 0; i < req->headers.count; i++)
		bytes += strlen(req->headers.items[i].name) + strlen(req->headers.items[i].value);
	if (bytes > HEADER_BYTES_MAX)
		return s3_error_set(&req->error, S3_ERR_HEADERS_TOO_LARGE,
				    "the headers are over 64 KiB");
	return 0;
}

static int check_document_size(struct client_request *req, uint64_t size)
{
	if (size <= DOCUMENT_MAX)
		return 0;
	return s3_error_set(&req->error, S3_ERR_ENTITY_TOO_LARGE, "the body of %s is over 4 MiB",
			    req->operation->name);
}

static int take_payload(void *ctx, const void *data, size_t len)
{
	struct client_request *req = ctx;
	int ret;

	if (req->writer)
		return req->backend->ops->write(req->writer, data, len, &req->error);
	ret = check_document_size(req, req->document.len + len);
	if (ret)
		return ret;
	strbuf_add(&req->document, data, len);
	return req->document.failed ? s3_error_nomem(&req->error) : 0;
}

static int begin(struct client_request *req)
{
	const struct signed_request signable = { req->method, req->path, &req->query,
						 &req->headers };
	int ret;

	if (req->headers.failed || req->query.failed)
		return s3_error_nomem(&req->error);
	req->payload = (struct payload){ .sink = take_payload, .ctx = req, .error = &req->error };
	ret = check_headers(req);
	if (!ret)
		ret = sigv4_verify_request(&signable, &req->service->keys, time(NULL),
					   &req->signature, &req->error);
	if (!ret)
		ret = request_check_name(req, &req->name);
	if (!ret)
		ret = operation_find(req, &req->operation);
	if (!ret)
		ret = find_token(req);
	if (!ret)
		ret = payload_start(&req->payload, &req->headers, &req->signature,
				    !(req->operation->flags & OP_CHECKSUM_IS_OF_OBJECT));
	if (!ret)
		ret = operation_prepare(req);
	if (!ret && !req->writer && req->payload.size != SIZE_UNKNOWN)
		ret = check_document_size(req, req->payload.size);
	return ret;
}

void request_begin(struct client_request *req, const char *method, int socket)
{
	req->method = method;
	req->original =
		(struct original){ method, &req->query, &req->headers, socket, &req->reply };
	if (!req->error.status && begin(req))
		release_input(req);
}

void request_feed(struct client_request *req, const void *data, size_t len)
{
	if (!req->error.status && payload_feed(&req->payload, data, len))
		release_input(req);
}

int request_begin_transfer(struct client_request *req)
{
	return transfer_begin(&req->transfer, req->service->fabrics, req->token,
			      req->original.socket, &req->error);
}

static int feed_from_window(void *payload, const void *data, size_t len)
{
	return payload_feed(payload, data, len);
}

static int finish(struct client_request *req)
{
	int ret = 0;

	if (req->transfer.window)
		ret = transfer_read(&req->transfer, feed_from_window, &req->payload);
	if (!ret)
		ret = payload_finish(&req->payload);
	if (!ret)
		ret = operation_run(req);
	if (!ret && (req->reply.headers.failed || req->reply.document.failed))
		ret = s3_error_nomem(&req->error);
	return ret;
}

void request_finish(struct client_request *req)
{
	req->reply.status = 200;
	if (req->error.status || finish(req))
		reply_error(req);
	release_input(req);
}

int request_part_number(struct client_request *req, unsigned *out)
{
	uint64_t number;

	if (parse_u64(request_param(req, "partNumber"), &number) || !number ||
	    number > PART_NUMBER_MAX)
		return s3_error_set(&req->error, S3_ERR_INVALID_ARGUMENT,
				    "partNumber must be from 1 to %d", PART_NUMBER_MAX);
	*out = number;
	return 0;
}

int request_checksum_kind(struct client_request *req, enum checksum_kind *out)
{
	const char *algorithm = request_header(req, CHECKSUM_ALGORITHM_HEADER);

	*out = algorithm ? checksum_by_name(algorithm) : CHECKSUM_NONE;
	if (algorithm && (!*out || *out == CHECKSUM_MD5))
		return s3_error_set(&req->error, S3_ERR_NOT_IMPLEMENTED,
				    "the checksum algorithm %s is not supported", algorithm);
	return 0;
}

struct conditional_headers request_conditions(const struct client_request *req)
{
	return (struct conditional_headers){
		.match = request_header(req, "if-match"),
		.none_match = request_header(req, "if-none-match"),
		.modified_since = request_header(req, "if-modified-since"),
		.unmodified_since = request_header(req, "if-unmodified-since"),
	};
}

static bool is_stored(const char *name)
{
	static const char *const names[] = { "cache-control",	 "content-disposition",
					     "content-encoding", "content-language",
					     "content-type",	 "expires" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcmp(name, names[i]) == 0)
			return true;
	return skip_prefix(name, METADATA_PREFIX);
}

static int store_class(struct client_request *req)
{
	const char *name = request_header(req, STORAGE_CLASS_HEADER);

	if (!name || strcmp(name, STORAGE_CLASS_DEFAULT) == 0)
		return 0;
	if (!storage_class_valid(name))
		return s3_error_set(&req->error, S3_ERR_INVALID_STORAGE_CLASS,
				    "a storage class is up to %d capitals, digits and underscores",
				    STORAGE_CLASS_SIZE - 1);
	fields_add(&req->stored_headers, STORAGE_CLASS_HEADER, name);
	return 0;
}

int request_collect_stored_headers(struct client_request *req)
{
	size_t metadata = 0;

	for (size_t i = 0; i < req->headers.count; i++) {
		const struct field *header = &req->headers.items[i];
		const char *own_name = skip_prefix(header->name, METADATA_PREFIX);

		if (!is_stored(header->name))
			continue;
		if (!header_is_safe_to_send(header))
			return s3_error_set(&req->error, S3_ERR_INVALID_ARGUMENT,
					    "the header %s has a character that HTTP forbids",
					    header->name);
		if (own_name)
			metadata += strlen(own_name) + strlen(header->value);
		if (strcmp(header->name, "content-encoding") == 0)
			add_content_encoding(&req->stored_headers, header->value);
		else
			fields_add(&req->stored_headers, header->name, header->value);
	}
	if (metadata > METADATA_MAX)
		return s3_error_set(&req->error, S3_ERR_METADATA_TOO_LARGE,
				    "the metadata is over 2 KiB");
	return store_class(req) ?: req->stored_headers.failed ? s3_error_nomem(&req->error) : 0;
}
