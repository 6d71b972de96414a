/*
 * sigv4_verify.h: authenticating a request by its AWS Signature Version 4, and verifying the
 * signatures of the chunks of its body.
 *
 * Errors: a negative errno, with @error set.
 */
#pragma once

#include <time.h>

#include "common/s3_error.h"
#include "common/s3_headers.h"
#include "transport/sigv4.h"

struct key_pair {
	const char *access_key, *secret;
};

/*
 * The result of verifying a request. If the body comes in signed chunks, each chunk's signature is
 * computed from the previous signature, starting with that of the request itself.
 */
struct signature_chain {
	char time[sizeof("20130524T000000Z")];
	char region[64];
	uint8_t key[SIGV4_KEY_SIZE]; /* the signing key; set only if the chunks are signed */
	char last[SIGV4_HEX_SIZE];   /* the most recent signature */
};

struct signed_request {
	const char *method;
	const char *path; /* still percent-encoded */
	const struct fields *query, *headers;
};

/*
 * Verify the Authorization header. The signature must cover Host, every x-amz-* header, and any
 * RDMA token.
 */
int sigv4_verify_request(const struct signed_request *req, const struct key_pair *keys, time_t now,
			 struct signature_chain *out, struct s3_error *error);

/*
 * Verify that @claimed is the next signature in @chain, and advance the chain. @hash is the SHA-256
 * of the chunk's data or of the trailer, in hex.
 */
int sigv4_verify_chunk(struct signature_chain *chain, const char *hash, const char *claimed,
		       struct s3_error *error);
int sigv4_verify_trailer(struct signature_chain *chain, const char *hash, const char *claimed,
			 struct s3_error *error);
