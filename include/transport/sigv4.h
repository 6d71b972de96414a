/* sigv4.h: AWS Signature Version 4, for the client that signs and the server that checks. */
#pragma once

#include "base/fields.h"
#include "base/text.h"

#define SIGV4_ALGORITHM "AWS4-HMAC-SHA256"
#define SIGV4_UNSIGNED_PAYLOAD "UNSIGNED-PAYLOAD"
#define SIGV4_KEY_SIZE 32
#define SIGV4_HEX_SIZE HEX_SIZE(32)

struct sigv4_scope {
	const char *time; /* the whole x-amz-date value: the date and the time */
	const char *region;
	const char *service;
};

struct sigv4_request {
	struct sigv4_scope scope;
	const char *method;
	const char *path;	      /* percent-encoded, and not normalised */
	const struct fields *query;   /* not encoded, in any order */
	const struct fields *headers; /* just those to sign, in any order and letter case */
	const char *payload_hash;
};

/* Append the canonical form of @query, which can also be used in the URL. */
void sigv4_query(struct strbuf *sb, const struct fields *query);

int sigv4_signature(const struct sigv4_request *req, const char *secret, char out[SIGV4_HEX_SIZE]);

/* Append the value of the Authorization header. */
int sigv4_authorization(struct strbuf *sb, const struct sigv4_request *req, const char *access_key,
			const char *secret);

/* The individual steps of signing. The chunk signatures of aws-chunked bodies use them too. */
int sigv4_hash(const void *data, size_t len, char out[SIGV4_HEX_SIZE]);
int sigv4_key(const struct sigv4_scope *scope, const char *secret, uint8_t key[SIGV4_KEY_SIZE]);

/* Sign a string of four lines: @algorithm, the time, the scope and @tail. */
int sigv4_sign(const struct sigv4_scope *scope, const uint8_t key[SIGV4_KEY_SIZE],
	       const char *algorithm, const char *tail, char out[SIGV4_HEX_SIZE]);
