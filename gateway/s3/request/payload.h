/*
 * payload.h: the bytes of a request, from its body or from a window. They lose their framing, and
 * are held to the length and to every digest that the headers promise.
 *
 * The sink sees them before they are verified: keep nothing unless payload_finish() succeeds.
 */
#pragma once

#include "common/checksum_value.h"
#include "common/s3_limits.h"
#include "s3/request/aws_chunked.h"

struct payload_digest {
	struct checksum_value expected; /* of kind CHECKSUM_NONE if it was not asked for */
	struct checksum state;
	bool running;
};

enum {
	DIGEST_SIGNED,	 /* x-amz-content-sha256 */
	DIGEST_MD5,	 /* Content-MD5 */
	DIGEST_CHECKSUM, /* x-amz-checksum-*, as a header or a trailer */
	DIGESTS,
};

struct payload {
	/* Zero the payload, and set these. */
	chunked_data_fn sink;
	void *ctx;
	struct s3_error *error;

	uint64_t size; /* promised, or SIZE_UNKNOWN; may be set anew before the first byte */
	uint64_t received;
	bool is_chunked;

	/* Private. */
	bool expects_trailer;
	struct chunked_decoder chunked;
	struct payload_digest digests[DIGESTS];
};

/* @chain must outlive the payload. Unless @has_checksum, x-amz-checksum-* is about something else.
 */
int payload_start(struct payload *payload, const struct fields *headers,
		  struct signature_chain *chain, bool has_checksum);
int payload_feed(struct payload *payload, const void *data, size_t len);
int payload_finish(struct payload *payload);
void payload_free(struct payload *payload);

/* Its kind is known from the start, and its value is verified by payload_finish(). */
static inline const struct checksum_value *payload_checksum(const struct payload *payload)
{
	return &payload->digests[DIGEST_CHECKSUM].expected;
}

/* Find the one x-amz-checksum-* header, if there is one. */
int checksum_from_headers(const struct fields *headers, struct checksum_value *out,
			  struct s3_error *error);
