#include "s3/request/request.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/parse.h"
#include "s3/request/reply.h"
#include "transport/xml.h"

#define TARGET_MAX (16 * KIB) /* enough for a listing with three encoded keys */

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

	*req = (struct client_request){ .service = service, .storage = service->storage };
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

void request_release_input(struct client_request *req)
{
	transfer_end(&req->transfer);
	if (req->writer)
		req->writer->ops->close(req->writer);
	req->writer = NULL;
	payload_free(&req->payload);
	strbuf_free(&req->document);
}

void request_fini(struct client_request *req)
{
	request_release_input(req);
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

int request_begin_transfer(struct client_request *req)
{
	return transfer_begin(&req->transfer, req->service->fabrics, req->token, req->socket,
			      &req->error);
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

static const char *source_header(const struct client_request *req, const char *source,
				 const char *condition)
{
	char name[64];

	snprintf(name, sizeof(name), "%s-%s", source, condition);
	return request_header(req, name);
}

struct conditional_headers request_source_conditions(const struct client_request *req,
						     const char *source)
{
	return (struct conditional_headers){
		.match = source_header(req, source, "if-match"),
		.none_match = source_header(req, source, "if-none-match"),
		.modified_since = source_header(req, source, "if-modified-since"),
		.unmodified_since = source_header(req, source, "if-unmodified-since"),
	};
}

int request_parse_document(struct client_request *req, int (*element)(void *, const char *, char *),
			   void *ctx)
{
	int ret = xml_parse(strbuf_str(&req->document), req->document.len, element, ctx);

	if (!ret || req->error.status)
		return ret;
	if (ret == -ENOMEM)
		return s3_error_nomem(&req->error);
	return s3_error_set(
		&req->error, S3_ERR_MALFORMED_XML,
		"the body is not well-formed XML, has a DOCTYPE, or is nested over %d deep",
		XML_MAX_DEPTH);
}
