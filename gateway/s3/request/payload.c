#include "s3/request/payload.h"

#include <inttypes.h>
#include <string.h>

#include "base/parse.h"

static const struct {
	const char *name;
	bool is_signed;
} streaming_modes[] = {
	{ CHUNKED_UNSIGNED_MODE, false },
	{ "STREAMING-AWS4-HMAC-SHA256-PAYLOAD", true },
	{ "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER", true },
};

static int parse_checksum(enum checksum_kind kind, const char *text, struct checksum_value *out,
			  struct s3_error *error)
{
	if (!checksum_value_parse(kind, text, out))
		return 0;
	return s3_error_set(error,
			    kind == CHECKSUM_MD5 ? S3_ERR_INVALID_DIGEST : S3_ERR_INVALID_REQUEST,
			    "%s is not the base64 of %zu bytes", checksum_info(kind)->header,
			    checksum_info(kind)->size);
}

/* Whether this is one of the x-amz-checksum-* headers that do not hold a checksum. */
static bool is_checksum_setting(const char *name)
{
	return strcasecmp(name, CHECKSUM_TYPE_HEADER) == 0 ||
	       strcasecmp(name, CHECKSUM_HEADER_PREFIX "algorithm") == 0 ||
	       strcasecmp(name, CHECKSUM_HEADER_PREFIX "mode") == 0;
}

int checksum_from_headers(const struct fields *headers, struct checksum_value *out,
			  struct s3_error *error)
{
	int ret = 0;

	*out = (struct checksum_value){ 0 };
	for (size_t i = 0; i < headers->count && !ret; i++) {
		const struct field *header = &headers->items[i];
		enum checksum_kind kind = checksum_kind_of_header(header->name);

		if (!skip_prefix(header->name, CHECKSUM_HEADER_PREFIX) ||
		    is_checksum_setting(header->name))
			continue;
		if (!kind)
			return s3_error_set(error, S3_ERR_NOT_IMPLEMENTED, "%s is not supported",
					    header->name);
		if (out->kind)
			return s3_error_set(error, S3_ERR_INVALID_REQUEST,
					    "there are two checksums");
		ret = parse_checksum(kind, header->value, out, error);
	}
	return ret;
}

static int take(void *ctx, const void *data, size_t len)
{
	struct payload *payload = ctx;

	if (len > payload->size - payload->received)
		return s3_error_set(payload->error, S3_ERR_INVALID_REQUEST,
				    "the body has more than the %" PRIu64 " bytes announced",
				    payload->size);
	payload->received += len;
	for (struct payload_digest *each = payload->digests; each < payload->digests + DIGESTS;
	     each++)
		if (each->running)
			checksum_update(&each->state, data, len);
	return payload->sink(payload->ctx, data, len);
}

static bool parse_sha256(const char *hex, struct checksum_value *out)
{
	if (strlen(hex) != SIGV4_HEX_SIZE - 1)
		return false;
	for (size_t i = 0; i < SIGV4_HEX_SIZE / 2; i++) {
		uint64_t byte;

		if (parse_digits(hex + 2 * i, 2, 16, &byte))
			return false;
		out->value[i] = byte;
	}
	out->kind = CHECKSUM_SHA256;
	return true;
}

/* x-amz-content-sha256 is a SHA-256 of the body, UNSIGNED-PAYLOAD, or a mode of aws-chunked. */
static int read_mode(struct payload *payload, const struct fields *headers,
		     struct signature_chain *chain)
{
	const char *encoding = fields_get(headers, "content-encoding");
	const char *mode = fields_get(headers, PAYLOAD_HASH_HEADER);

	for (size_t i = 0; i < ARRAY_SIZE(streaming_modes); i++) {
		if (strcmp(mode, streaming_modes[i].name) != 0)
			continue;
		payload->is_chunked = true;
		payload->chunked = (struct chunked_decoder){
			.chain = streaming_modes[i].is_signed ? chain : NULL,
			.data = take,
			.ctx = payload,
			.error = payload->error,
		};
		return 0;
	}
	if (encoding && strcasestr(encoding, "aws-chunked"))
		return s3_error_set(
			payload->error, S3_ERR_INVALID_REQUEST,
			"aws-chunked needs a known STREAMING- mode in " PAYLOAD_HASH_HEADER);
	if (strcmp(mode, SIGV4_UNSIGNED_PAYLOAD) == 0 ||
	    parse_sha256(mode, &payload->digests[DIGEST_SIGNED].expected))
		return 0;
	return s3_error_set(payload->error, S3_ERR_INVALID_ARGUMENT,
			    PAYLOAD_HASH_HEADER " is neither a SHA-256 nor a known mode");
}

static int read_size(struct payload *payload, const struct fields *headers)
{
	const char *name = payload->is_chunked ? "x-amz-decoded-content-length" : "content-length";
	const char *text = fields_get(headers, name);

	payload->size = SIZE_UNKNOWN;
	if (text && parse_u64(text, &payload->size))
		return s3_error_set(payload->error, S3_ERR_INVALID_ARGUMENT, "%s is not a number",
				    name);
	return 0;
}

static int read_checksums(struct payload *payload, const struct fields *headers, bool has_checksum)
{
	struct checksum_value *checksum = &payload->digests[DIGEST_CHECKSUM].expected;
	const char *trailer = fields_get(headers, "x-amz-trailer");
	const char *md5 = fields_get(headers, "content-md5");
	int ret = has_checksum ? checksum_from_headers(headers, checksum, payload->error) : 0;

	if (!ret && md5)
		ret = parse_checksum(CHECKSUM_MD5, md5, &payload->digests[DIGEST_MD5].expected,
				     payload->error);
	if (ret || !trailer)
		return ret;
	if (checksum->kind || !payload->is_chunked)
		return s3_error_set(
			payload->error, S3_ERR_INVALID_REQUEST,
			"x-amz-trailer needs an aws-chunked body, and no other checksum");
	checksum->kind = checksum_kind_of_header(trailer);
	if (!checksum->kind)
		return s3_error_set(payload->error, S3_ERR_NOT_IMPLEMENTED,
				    "the trailer %s is not supported", trailer);
	payload->expects_trailer = true;
	return 0;
}

int payload_start(struct payload *payload, const struct fields *headers,
		  struct signature_chain *chain, bool has_checksum)
{
	int ret = read_mode(payload, headers, chain);

	if (!ret)
		ret = read_size(payload, headers);
	if (!ret)
		ret = read_checksums(payload, headers, has_checksum);
	for (struct payload_digest *each = payload->digests;
	     each < payload->digests + DIGESTS && !ret; each++) {
		if (!each->expected.kind)
			continue;
		ret = checksum_start(&each->state, each->expected.kind);
		if (ret)
			return s3_error_from_errno(payload->error, ret, "cannot compute %s",
						   checksum_info(each->expected.kind)->name);
		each->running = true;
	}
	return ret;
}

int payload_feed(struct payload *payload, const void *data, size_t len)
{
	if (payload->is_chunked)
		return chunked_feed(&payload->chunked, data, len);
	return take(payload, data, len);
}

static int read_trailer(struct payload *payload)
{
	struct checksum_value *checksum = &payload->digests[DIGEST_CHECKSUM].expected;
	char *value = payload->chunked.trailer;
	const char *name = strsep(&value, ":");

	if (!value && !payload->expects_trailer)
		return 0;
	if (!value || !payload->expects_trailer || checksum_kind_of_header(name) != checksum->kind)
		return s3_error_set(payload->error, S3_ERR_INVALID_REQUEST,
				    "the body's trailer is not what x-amz-trailer announced");
	return parse_checksum(checksum->kind, value + strspn(value, " \t"), checksum,
			      payload->error);
}

/* Return: true if the digest matches, or if the request did not ask for it. */
static bool digest_finish(struct payload_digest *digest)
{
	struct checksum_value actual = { .kind = digest->expected.kind };

	if (!digest->running)
		return true;
	digest->running = false;
	checksum_finish(&digest->state, actual.value);
	return !digest->expected.parts && checksum_value_equal(&actual, &digest->expected);
}

int payload_finish(struct payload *payload)
{
	int ret = payload->is_chunked ? chunked_finish(&payload->chunked) ?: read_trailer(payload)
				      : 0;

	if (ret)
		return ret;
	if (payload->size != SIZE_UNKNOWN && payload->received != payload->size)
		return s3_error_set(payload->error, S3_ERR_INCOMPLETE_BODY,
				    "the body has %" PRIu64 " of the %" PRIu64 " bytes announced",
				    payload->received, payload->size);
	if (!digest_finish(&payload->digests[DIGEST_SIGNED]))
		return s3_error_set(payload->error, S3_ERR_PAYLOAD_MISMATCH,
				    "the data does not match " PAYLOAD_HASH_HEADER);
	for (size_t i = DIGEST_MD5; i < DIGESTS; i++)
		if (!digest_finish(&payload->digests[i]))
			return s3_error_set(
				payload->error, S3_ERR_BAD_DIGEST, "the data does not match %s",
				checksum_info(payload->digests[i].expected.kind)->header);
	return 0;
}

void payload_free(struct payload *payload)
{
	for (size_t i = 0; i < DIGESTS; i++)
		digest_finish(&payload->digests[i]);
	chunked_free(&payload->chunked);
}
