/* auth.h: checking the Signature Version 4 of a request, and of the chunks of its body. */
#pragma once

#include <time.h>

#include "common/s3_error.h"
#include "common/s3_headers.h"
#include "transport/sigv4.h"

struct key_pair {
	const char *access_key, *secret;
};

/* What a request has proved, from which the signatures of its chunks follow. */
struct signature_chain {
	char time[sizeof("20130524T000000Z")];
	char region[64];
	uint8_t key[SIGV4_KEY_SIZE];
	char last[SIGV4_HEX_SIZE];
};

struct signed_request {
	const char *method;
	const char *path; /* as it came */
	const struct fields *query, *headers;
};

/* The signature must cover the host, and every x-amz- header and token that the request has. */
int sigv4_verify_request(const struct signed_request *req, const struct key_pair *keys, time_t now,
			 struct signature_chain *out, struct s3_error *error);

/* Check the next signature of the chain. @hash is the SHA-256 of the data or of the trailer. */
int sigv4_verify_chunk(struct signature_chain *chain, const char *hash, const char *claimed,
		       struct s3_error *error);
int sigv4_verify_trailer(struct signature_chain *chain, const char *hash, const char *claimed,
			 struct s3_error *error);
