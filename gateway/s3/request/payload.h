/*
 * payload.h: verifying the data of a request, whether it comes in the HTTP body or by RDMA. Any
 * aws-chunked framing is removed, and the data is checked against the length and against every
 * digest that the headers announce.
 *
 * The @sink callback gets the data before the data is verified, so whatever it receives must be
 * discarded unless payload_finish() succeeds.
 */
#pragma once

#include "common/checksum_value.h"
#include "common/s3_limits.h"
#include "s3/request/aws_chunked.h"

struct payload_digest {
	struct checksum_value expected; /* of kind CHECKSUM_NONE if the request has none */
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
	/* To initialize the payload, zero it and set these. */
	chunked_data_fn sink;
	void *ctx;
	struct s3_error *error;

	/* The announced size, or SIZE_UNKNOWN. The caller may change it before feeding any data. */
	uint64_t size;
	uint64_t received;
	bool is_chunked;

	/* Private. */
	bool expects_trailer;
	struct chunked_decoder chunked;
	struct payload_digest digests[DIGESTS];
};

/*
 * Read the length, framing and digests from @headers. @chain must outlive the payload. If
 * @has_checksum is false, x-amz-checksum-* headers are not about this data, and are ignored.
 */
int payload_start(struct payload *payload, const struct fields *headers,
		  struct signature_chain *chain, bool has_checksum);
int payload_feed(struct payload *payload, const void *data, size_t len);
int payload_finish(struct payload *payload);
void payload_free(struct payload *payload);

/*
 * The request's x-amz-checksum-*. Its kind is known after payload_start(), but its value can be
 * relied on only after payload_finish().
 */
static inline const struct checksum_value *payload_checksum(const struct payload *payload)
{
	return &payload->digests[DIGEST_CHECKSUM].expected;
}

/* Parse the x-amz-checksum-* header, if there is one. Having more than one is an error. */
int checksum_from_headers(const struct fields *headers, struct checksum_value *out,
			  struct s3_error *error);
