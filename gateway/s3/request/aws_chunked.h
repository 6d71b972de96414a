/*
 * aws_chunked.h: a streaming decoder of aws-chunked bodies, which accepts pieces of any size.
 *
 *	SIZE[;chunk-signature=HEX] CRLF DATA CRLF ... 0[;chunk-signature=HEX] CRLF
 *	[NAME:VALUE CRLF] [x-amz-trailer-signature:HEX CRLF] CRLF
 *
 * Data is passed on before its signature has been verified, so the caller must keep nothing unless
 * chunked_finish() succeeds.
 */
#pragma once

#include "base/checksum.h"
#include "s3/request/sigv4_verify.h"

#define CHUNKED_LINE_MAX 256

/* Receives the decoded data. If it fails, it must set the decoder's error. */
typedef int (*chunked_data_fn)(void *ctx, const void *data, size_t len);

struct chunked_decoder {
	/* To initialize the decoder, zero it and set these. */
	struct signature_chain *chain; /* NULL if the chunks are not signed */
	chunked_data_fn data;
	void *ctx;
	struct s3_error *error;

	char trailer[CHUNKED_LINE_MAX]; /* the trailer as "NAME:VALUE", or empty */

	/* Private. */
	enum {
		CHUNKED_SIZE,
		CHUNKED_DATA,
		CHUNKED_DATA_END,
		CHUNKED_TRAILER,
	} state;
	uint64_t left; /* bytes of the current chunk that are still to come */
	char line[CHUNKED_LINE_MAX];
	size_t line_len;
	char claimed[SIGV4_HEX_SIZE]; /* the current chunk's signature, as the client sent it */
	struct checksum hash;
	bool hashing, trailer_signed;
};

/* These two return 0, or a negative errno with the error set. */
int chunked_feed(struct chunked_decoder *decoder, const char *data, size_t len);
int chunked_finish(struct chunked_decoder *decoder);
void chunked_free(struct chunked_decoder *decoder);
